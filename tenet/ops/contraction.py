# Exported from notebooks/4_tensors/09_contraction.py
"""Contraction of two tensors, and traces."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tenet.arguments import as_axes, as_integer, as_pair
from tenet.blocks.storage import Blocks
from tenet.cache import cached
from tenet.ops.arithmetic import inner
from tenet.ops.composition import compose, dagger
from tenet.ops.construct import identity
from tenet.ops.moves import apply_plans, repartition, twist
from tenet.structure.layout import Structure, check_square, structure_of
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.planning import plan_move, ring_of
from tenet.tensor import SymmetricTensor, check_tensor, wrap

Axes: TypeAlias = tuple[int, ...]
Move: TypeAlias = tuple[Axes, tuple[Side, ...], None, Axes]  # for `plan_move`
AxisPair: TypeAlias = Sequence[int | Sequence[int]]


def in_ring_order(
    structure: Structure, chosen: Sequence[int]
) -> tuple[Axes, Axes]:
    """The chosen axes and the rest, in ring order from the first chosen."""
    ring = ring_of(structure)
    for i, axis in enumerate(ring):
        if axis in chosen and ring[i - 1] not in chosen:
            ring = ring[i:] + ring[:i]
            break
    rest = tuple(x for x in ring if x not in chosen)
    return tuple(x for x in ring if x in chosen), rest


def _move_to(outs: Axes, ins: Axes, twisted: Axes = ()) -> Move:
    """The move that twists some axes, and gives these two sides."""
    return outs + ins, (OUT,) * len(outs) + (IN,) * len(ins), None, twisted


class _Pairing(NamedTuple):
    """The moves of two tensors, whether they change places, and free axes.

    The axes of the second tensor are numbered on from the first's.
    """

    swapped: bool
    first: Move
    second: Move
    free: Axes


@cached()
def _pairing(a: Structure, b: Structure, mine: Axes, theirs: Axes) -> _Pairing:
    """How to join the axes `mine` of `a` to `theirs` of `b` by composing."""
    leaving = tuple(x for x in mine if a.legs[x].leaves)
    twisted = leaving if a.provider.symmetric else ()
    partner, shift = dict(zip(mine, theirs)), len(a.legs)
    if len(mine) == len(a.legs) == len(b.legs):  # a trace: `a` need not move
        outs = tuple(partner[x] for x in a.in_axes)
        ins = tuple(partner[x] for x in a.out_axes)
        first = _move_to(a.out_axes, a.in_axes, twisted)
        return _Pairing(False, first, _move_to(outs, ins), ())
    if mine and set(mine) == set(a.out_axes) and set(theirs) == set(b.in_axes):
        _, first, second, free = _pairing(b, a, theirs, mine)
        free = tuple((x + shift) % (shift + len(b.legs)) for x in free)
        return _Pairing(True, first, second, free)
    joined_a, free_a = in_ring_order(a, mine)
    joined_b, free_b = in_ring_order(b, theirs)
    # The two must agree on an order, and the larger has more to lose.
    if free_a and (not free_b or a.packing.size > b.packing.size):
        joined_b = tuple(partner[x] for x in reversed(joined_a))
    joined_a = tuple(mine[theirs.index(x)] for x in joined_b)
    if not mine:  # side by side, the tensors face each other
        free_a = a.in_axes[::-1] + a.out_axes
    first = _move_to(free_a, joined_a, twisted)
    free = free_a + tuple(shift + x for x in reversed(free_b))
    return _Pairing(False, first, _move_to(joined_b, free_b[::-1]), free)


def join(
    a: SymmetricTensor, b: SymmetricTensor, mine: Axes, theirs: Axes
) -> tuple[SymmetricTensor, Axes]:
    """The contraction on whatever partition is cheapest, and its axes."""
    moves = _pairing(a.structure, b.structure, mine, theirs)
    swapped, first, second, free = moves
    if swapped:
        a, b = b, a
    a = apply_plans(a, *plan_move(a.structure, *first))
    b = apply_plans(b, *plan_move(b.structure, *second))
    if free:
        return compose(a, b), free
    scalar, value = structure_of(a.provider, ()), inner(dagger(a), b)
    return wrap(scalar, Blocks(scalar.packing, value[None])), free


def arranged(
    t: SymmetricTensor, have: Sequence[Hashable], sides: dict[Any, Side]
) -> Any:
    """`t`, whose axes are named `have`, with the wanted order and sides."""
    if not sides:
        return t.data[0]
    axes = tuple([have.index(name) for name in sides])
    return apply_plans(
        t, *plan_move(t.structure, axes, tuple(sides.values()), None)
    )


def check_joinable(x: Leg, y: Leg, *where: tuple[int, str]) -> None:
    """Raise unless the legs match; `where` has the axis and tensor of each."""
    if x.space != y.space or x.leaves == y.leaves:
        reason = "their spaces differ"
        if x.space == y.space:
            reason = "one arrow must leave (OUT, or dual IN) and one enter"
        first, second = (f"axis {axis} of {name}" for axis, name in where)
        raise ValueError(
            f"cannot contract {first}, {x}, with {second}, {y}: {reason}"
        )


def tensordot(
    a: SymmetricTensor, b: SymmetricTensor, axes: AxisPair | int = 2
) -> Any:
    """Contract two tensors, as ``numpy.tensordot`` does.

    Parameters
    ----------
    a, b : SymmetricTensor
    axes : (axes of a, axes of b), or int
        The axes to join. A number n joins the last n of `a` to the first n
        of `b`, so 0 gives the tensor product.

    Returns
    -------
    SymmetricTensor or scalar
        The free legs of `a` and then of `b`, unchanged. Fermionic signs are
        included.

    Raises
    ------
    ValueError
        If two joined legs do not match.
    CapabilityError
        If anyons would cross.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> float(tenet.tensordot(one, one, ((0, 1), (1, 0))))
    3.0
    """
    check_tensor(a, b)
    left, right = a.structure.legs, b.structure.legs
    if not hasattr(axes, "__iter__"):
        count = as_integer(axes, "axes", minimum=0)
        axes = range(-count, 0), range(count)
    mine, theirs = as_pair(axes, "(axes of a, axes of b)")
    mine, theirs = as_axes(mine, len(left)), as_axes(theirs, len(right))
    if len(mine) != len(theirs):
        raise ValueError(f"cannot pair the axes {mine} with the axes {theirs}")
    for i, j in zip(mine, theirs):
        check_joinable(left[i], right[j], (i, "a"), (j, "b"))
    t, free = join(a, b, mine, theirs)
    legs = left + right
    return arranged(t, free, {x: legs[x].side for x in sorted(free)})


def tensor_product(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """The map ``a ⊗ b``: both codomains, and then both domains."""
    check_tensor(a, b)
    t, free = join(a, b, (), ())
    legs = a.legs + b.legs
    order = sorted(free, key=lambda x: (legs[x].side is IN, x))
    sides = {x: legs[x].side for x in order}
    return arranged(t, free, sides) if sides else t


# A tensor, and a name for each of its axes.
Operand: TypeAlias = tuple[SymmetricTensor, list[Hashable]]


def close_loops(t: SymmetricTensor, names: list[Hashable]) -> Operand:
    """Join the axes that have the same name."""
    while len(set(names)) < len(names):
        ring = [names[axis] for axis in ring_of(t.structure)]
        # Neighbours first, so that nested loops of anyons do not cross.
        twice = [x for i, x in enumerate(ring) if x == ring[i - 1]]
        name = (twice or [x for x in names if names.count(x) > 1])[0]
        pair = [axis for axis, x in enumerate(names) if x == name]
        pair.sort(key=lambda axis: t.legs[axis].leaves)
        one = identity(t.legs[pair[0]].space, t.dtype)
        t, free = join(t, one, tuple(pair), (0, 1))
        names = [names[axis] for axis in free]
    return t, names


def trace(t: SymmetricTensor, axes: AxisPair | None = None) -> Any:
    """The trace of a square map, or a partial trace.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (i, j) or (several, several), optional
        The axes to join. The other legs stay as they are.

    Notes
    -----
    For fermions this is the plain trace, positive on a density matrix. In
    `einsum`, the closed loop around a map is the supertrace, or the plain
    trace if the two legs are dual.

    Examples
    --------
    >>> float(tenet.trace(tenet.identity(GradedSpace.new(fZ2, {0: 1, 1: 1}))))
    2.0
    """
    check_tensor(t)
    if axes is None:
        check_square(t.structure, "trace")
        t = repartition(t, t.structure.out_axes, t.structure.in_axes)
        return inner(identity(t.codomain, t.dtype), t) if t.ndim else t.data[0]
    first, second = as_pair(axes, "(first, second)")
    first, second = as_axes(first, t.ndim), as_axes(second, t.ndim)
    if len(as_axes(first + second, t.ndim)) != 2 * len(first):
        raise ValueError(
            f"cannot pair the axes {first} with the axes {second}"
        )
    legs, twisted = t.legs, []
    names: list[Hashable] = list(range(t.ndim))
    for i, j in zip(first, second):
        check_joinable(legs[i], legs[j], (i, "t"), (j, "t"))
        names[j] = i
        upper = j if (legs[i].side, legs[j].side) == (IN, OUT) else i
        if t.provider.symmetric and legs[upper].leaves:
            twisted.append(i)
    t, names = close_loops(twist(t, twisted), names)
    sides = {x: leg.side for x, leg in enumerate(legs) if x in names}
    return arranged(t, names, sides)
