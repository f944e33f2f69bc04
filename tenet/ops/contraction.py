# Exported from notebooks/4_tensors/09_contraction.py
"""Contraction of two tensors, and traces."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tenet.arguments import as_axes, as_integer, as_pair
from tenet.cache import cached
from tenet.ops.arithmetic import inner
from tenet.ops.composition import compose, dagger
from tenet.ops.construct import identity
from tenet.ops.moves import follow, repartition, twist
from tenet.structure.layout import Structure, check_square, structure_of
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.routes import ring_of, route_of
from tenet.tensor import SymmetricTensor, check_tensor, wrap

Axes: TypeAlias = tuple[int, ...]


def around_ring(
    structure: Structure, chosen: Sequence[int]
) -> tuple[Axes, Axes]:
    """The chosen axes and the rest, in ring order from the first chosen."""
    ring = ring_of(structure)
    starts = (
        i
        for i, x in enumerate(ring)
        if x in chosen and ring[i - 1] not in chosen
    )
    start = next(starts, 0)
    ring = ring[start:] + ring[:start]
    return tuple(x for x in ring if x in chosen), tuple(
        x for x in ring if x not in chosen
    )


def as_sides(left: Axes, right: Axes) -> tuple[Axes, tuple[Side, ...]]:
    return left + right, (OUT,) * len(left) + (IN,) * len(right)


class Pairing(NamedTuple):
    """Arguments of `route_of` for the two tensors, and the free axes.

    The axes of the second tensor are numbered on from the first's.
    """

    swapped: bool
    first: tuple[Any, ...]
    second: tuple[Any, ...]
    free: Axes


@cached()
def pairing(a: Structure, b: Structure, mine: Axes, theirs: Axes) -> Pairing:
    twisted = tuple(
        x for x in mine if a.provider.symmetric and a.legs[x].leaves
    )
    if len(mine) == len(a.legs) == len(b.legs):  # a trace: `a` need not move
        ins, outs = (
            tuple(theirs[mine.index(x)] for x in side)
            for side in (a.in_axes, a.out_axes)
        )
        first = (*as_sides(a.out_axes, a.in_axes), None, twisted)
        return Pairing(False, first, (*as_sides(ins, outs), None), ())
    if mine and (sorted(mine), sorted(theirs)) == (
        [*a.out_axes],
        [*b.in_axes],
    ):
        _, first, second, free = pairing(b, a, theirs, mine)
        shift, size = len(a.legs), len(a.legs) + len(b.legs)
        return Pairing(
            True, first, second, tuple((x + shift) % size for x in free)
        )
    (joined_a, free_a), (joined_b, free_b) = (
        around_ring(a, mine),
        around_ring(b, theirs),
    )
    # The two must agree on an order, and the larger has more to lose.
    if free_a and (not free_b or a.packing.size > b.packing.size):
        joined_b = tuple(theirs[mine.index(x)] for x in reversed(joined_a))
    joined_a = tuple(mine[theirs.index(x)] for x in joined_b)
    if not mine:  # side by side, the tensors face each other
        free_a = a.in_axes[::-1] + a.out_axes
    return Pairing(
        False,
        (*as_sides(free_a, joined_a), None, twisted),
        (*as_sides(joined_b, free_b[::-1]), None),
        free_a + tuple(len(a.legs) + x for x in reversed(free_b)),
    )


def join(
    a: SymmetricTensor, b: SymmetricTensor, mine: Axes, theirs: Axes
) -> tuple[SymmetricTensor, Axes]:
    """The contraction on whatever partition is cheapest, and its axes."""
    swapped, first, second, free = pairing(
        a.structure, b.structure, mine, theirs
    )
    if swapped:
        a, b = b, a
    a = follow(a, route_of(a.structure, *first))
    b = follow(b, route_of(b.structure, *second))
    if free:
        return compose(a, b), free
    return wrap(structure_of(a.provider, ()), inner(dagger(a), b)[None]), free


def arranged(
    t: SymmetricTensor, have: Sequence[Hashable], sides: dict[Any, Side]
) -> Any:
    """`t`, whose axes are named `have`, with the wanted order and sides."""
    if not sides:
        return t.data[0]
    axes = tuple([have.index(name) for name in sides])
    return follow(t, route_of(t.structure, axes, tuple(sides.values()), None))


def check_joinable(x: Leg, y: Leg, *where: Any) -> None:
    """`where` has the axis and the tensor's name, for each of the legs."""
    if x.space != y.space or x.leaves == y.leaves:
        reason = "their spaces differ"
        if x.space == y.space:
            reason = "one arrow must leave (OUT, or dual IN) and one enter"
        first, second = (f"axis {axis} of {name}" for axis, name in where)
        raise ValueError(
            f"cannot contract {first}, {x}, with {second}, {y}: {reason}"
        )


def tensordot(a: SymmetricTensor, b: SymmetricTensor, axes: Any = 2) -> Any:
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
    sides = {
        x: side
        for side in (OUT, IN)
        for x in sorted(free)
        if legs[x].side is side
    }
    return arranged(t, free, sides) if sides else t


def close_loops(
    t: SymmetricTensor, names: list[Hashable]
) -> tuple[SymmetricTensor, list[Hashable]]:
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


def trace(t: SymmetricTensor, axes: Any = None) -> Any:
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
    first, second = (
        as_axes(x, t.ndim) for x in as_pair(axes, "(first, second)")
    )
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
    return arranged(
        t, names, {x: leg.side for x, leg in enumerate(legs) if x in names}
    )
