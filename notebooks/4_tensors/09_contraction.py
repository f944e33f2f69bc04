# %% [markdown]
# # Contraction
#
# A tensor network is a set of tensors with legs joined. We already have all
# that it takes to join two: move the shared legs to the domain of one and the
# codomain of the other, and compose.
#
# ```text
#      │                              │ │
#    ┌─┴─┐   ┌───┐                  ┌─┴─┴─┐
#  ──┤ a ├───┤ b ├──       =        │  a  │
#    └───┘   └─┬─┘                  └──┬──┘
#              │                    ┌──┴──┐
#                                   │  b  │
#                                   └─┬─┬─┘
# ```
#
# Two legs can be joined if they have the same space, and one arrow leaves
# where the other enters.
#
# ## Fermions
#
# The leg moves supply a sign for every crossing. One more is needed. Composing
# along a *dual* leg joins two fermions in the opposite order from a plain one,
# and that is an exchange: a twist, $-1$ on odd sectors. With this rule a
# network has one value, however its legs are bent and in whichever order it is
# contracted. The price is that a network is not always the product of its
# maps; the last section says when to undo the twist.
#
# ## Choosing the moves
#
# We are free to order the legs on each side as we like. Following each
# tensor's [ring](07_recoupling.py) is the best choice twice over.
# It avoids all work if the tensors already fit, and it never crosses legs
# needlessly, so that planar networks of anyons just work.

# %% tags=["export", "hide-input"] module="tenet.ops.contraction"
"""Contraction of two tensors, and traces."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from opt_einsum import contract_path

from tenet.arguments import as_axes, as_integer, as_pair
from tenet.blocks.storage import Blocks
from tenet.cache import cached
from tenet.errors import CapabilityError
from tenet.ops.arithmetic import inner
from tenet.ops.composition import compose, dagger
from tenet.ops.construct import identity
from tenet.ops.moves import apply_plans, repartition, twist
from tenet.structure.layout import Structure, check_square, structure_of
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.planning import plan_move, ring_of
from tenet.tensor import SymmetricTensor, check_tensor, wrap

# %% tags=["export"]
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


# %% [markdown]
# Two cases need no thought. If every leg is joined, `a` can stay as it is. If
# `b @ a` fits already, the two change places. Otherwise both follow their
# rings.


# %% tags=["export"]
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


# %% [markdown]
# Users should not have to think about the partition that came out. So a last
# move puts the legs in the expected order, each on the side that it had.


# %% tags=["export"]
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


# %% [markdown]
# `tensordot` is then a check, a join and that last move.


# %% tags=["export"]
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


# %% [markdown]
# The tensor product joins nothing, and lists the `OUT` legs first.


# %% tags=["export"]
def tensor_product(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """The map ``a ⊗ b``: both codomains, and then both domains."""
    check_tensor(a, b)
    t, free = join(a, b, (), ())
    legs = a.legs + b.legs
    order = sorted(free, key=lambda x: (legs[x].side is IN, x))
    sides = {x: legs[x].side for x in order}
    return arranged(t, free, sides) if sides else t


# %%
from tenet import GradedSpace, adjoint, allclose, norm
from tenet.symmetry import SU2, Fibonacci, SU2Sector, fZ2

v = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(1): 2, SU2Sector(2): 1})
a = SymmetricTensor.random([Leg(v, OUT), Leg(v, OUT), Leg(v, IN)], seed=0)
b = SymmetricTensor.random(
    [Leg(v, IN), Leg(v, OUT), Leg(v, OUT, dual=True)], seed=1
)
axes = (2, 0), (1, 2)
dense = np.tensordot(a.to_dense(), b.to_dense(), axes)
assert np.allclose(tensordot(a, b, axes).to_dense(), dense)
with np.testing.assert_raises_regex(ValueError, "axis 0 of a.*axis 1 of b"):
    tensordot(a, b, (0, 1))

# %% [markdown]
# ## Traces
#
# Joining two legs of one tensor is a contraction with the identity. For
# fermions, the loop around a map $V\leftarrow V$ counts odd states with a
# minus sign: it is the *supertrace*. Around a map on dual legs it is the plain
# trace. A density matrix wants the plain trace on any legs, so `trace` undoes
# the sign with a twist where there is one, while `einsum` below keeps it.

# %% tags=["export"]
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


# %% [markdown]
# `trace` gives each pair of axes one name, and twists where the loop would add
# a sign.


# %% tags=["export"]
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


# %%
mode = GradedSpace.new(fZ2, {0: 3, 1: 1})
assert trace(identity(mode)) == trace(identity(mode), (0, 1)) == 4
assert allclose(trace(identity([mode, mode]), (0, 2)), 4 * identity(mode))

# %% [markdown]
# ## Networks
#
# `einsum` names each leg by a letter. The order of the pairwise contractions
# can change the cost by orders of magnitude, and `opt_einsum` finds a good
# one. The best order hardly depends on the exact dimensions, so we round them,
# and search once for a whole DMRG sweep. Anyons allow only some orders, and
# for them we take the cheapest step that stays planar.

# %% tags=["export"] module="tenet.ops.network"
"""Contraction of a network, in Einstein's notation."""

Strategy: TypeAlias = str | bool | Sequence[Sequence[int]]


@cached()
def _parse(equation: str) -> tuple[list[str], str]:
    """The letters of each operand, and those of the result."""
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms, counts = inputs.split(","), Counter(inputs.replace(",", ""))
    if not all(letter.isalpha() for letter in (*counts, *output)):
        raise ValueError(
            f"an equation names each axis by one letter, unlike {equation!r}"
        )
    free = sorted(letter for letter, count in counts.items() if count == 1)
    output = output if arrow else "".join(free)
    if max(counts.values(), default=0) > 2 or sorted(output) != free:
        raise ValueError(
            f"in {equation!r}, each letter must join two axes, or else name "
            "one axis and one of the result; any other sum breaks the symmetry"
        )
    return terms, output


@cached()
def _best_order(
    terms: str, shapes: tuple[Axes, ...], optimize: Strategy
) -> list[Axes]:
    """The operands to join at each step, as ``opt_einsum`` chooses them."""
    try:
        path = contract_path(terms, *shapes, shapes=True, optimize=optimize)
    except (KeyError, IndexError) as error:
        message = f"cannot use optimize={optimize!r}: {error}"
        raise ValueError(message) from None
    return list(path[0])


def _size_of(leg: Leg) -> int:
    """The number of multiplets, rounded to a power of the root of two."""
    exponent = round(2 * math.log2(leg.space.reduced_dim + 1))
    return round(math.sqrt(2**exponent))


# %% [markdown]
# Each step takes some operands out of the list, and puts their contraction at
# its end.


# %% tags=["export"]
def _join_named(first: Operand, second: Operand) -> Operand:
    """Contract two operands over all the names that they share."""
    (a, mine), (b, theirs) = first, second
    shared = [name for name in mine if name in theirs]
    axes = tuple(map(mine.index, shared)), tuple(map(theirs.index, shared))
    t, free = join(a, b, *axes)
    names = mine + theirs
    return t, [names[axis] for axis in free]


def _contract_step(operands: list[Operand], step: Axes) -> list[Operand]:
    """Replace the operands at these positions by their contraction."""
    joined = functools.reduce(_join_named, [operands[i] for i in sorted(step)])
    return [x for i, x in enumerate(operands) if i not in step] + [joined]


def _contract_planar(operands: list[Operand]) -> list[Operand]:
    """Take the step with the smallest result in which no anyons cross."""
    sizes, connected = {}, []
    for i, j in itertools.combinations(range(len(operands)), 2):
        (a, mine), (b, theirs) = operands[i], operands[j]
        if shared := set(mine) & set(theirs):
            connected.append((i, j))
        legs = zip(mine + theirs, a.legs + b.legs)
        sizes[i, j] = math.prod(
            _size_of(y) for x, y in legs if x not in shared
        )
    *steps, last = sorted(connected or sizes, key=lambda step: sizes[step])
    for step in steps:
        with contextlib.suppress(CapabilityError):
            return _contract_step(operands, step)
    return _contract_step(operands, last)


# %% [markdown]
# `einsum` checks every bond first, closes the loops on single tensors, and
# then takes the steps.


# %% tags=["export"]
def einsum(
    equation: str, *tensors: SymmetricTensor, optimize: Strategy = "auto"
) -> Any:
    """Contract a network, as ``numpy.einsum`` does.

    Parameters
    ----------
    equation : str
        One letter per axis. A letter either joins two axes, or names an axis
        of the result.
    *tensors : SymmetricTensor
    optimize : str or list of tuple
        A strategy of ``opt_einsum``, or an explicit order.

    Returns
    -------
    SymmetricTensor or scalar
        Free legs are unchanged. Fermionic signs are included, as by
        TensorKit's ``ncon``, and do not depend on the order.

    Notes
    -----
    Joining the domain of `a` to the codomain of `b` gives ``a @ b`` with a
    `twist` on each dual leg of the bond. For fermions, twist those legs
    once more to get ``a @ b`` itself, as when testing an isometry.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> float(tenet.einsum("ab,bc,ca", one, one, one))
    3.0
    """
    if not isinstance(equation, str):
        raise TypeError(
            "the first argument must be an equation, such as 'ab,bc->ac'"
        )
    check_tensor(*tensors)
    terms, output = _parse(equation)
    if (ranks := [t.ndim for t in tensors]) != list(map(len, terms)):
        raise ValueError(
            f"{equation!r} does not fit tensors with {ranks} legs"
        )
    seen: dict[str, tuple[Leg, tuple[int, str]]] = {}
    for number, (t, term) in enumerate(zip(tensors, terms)):
        for axis, (letter, leg) in enumerate(zip(term, t.legs)):
            where = axis, f"operand {number} ({letter!r})"
            if letter in seen:
                check_joinable(seen[letter][0], leg, seen[letter][1], where)
            seen[letter] = leg, where

    operands = [close_loops(t, list(term)) for t, term in zip(tensors, terms)]
    if len(operands) > 2 and tensors[0].provider.symmetric:
        names = ",".join("".join(map(str, x)) for _, x in operands)
        shapes = tuple(tuple(map(_size_of, t.legs)) for t, _ in operands)
        if isinstance(optimize, list):
            optimize = tuple(tuple(x) for x in optimize if x != "einsum_path")
        for step in _best_order(names, shapes, optimize):
            operands = _contract_step(operands, step)
    while len(operands) > 2:
        operands = _contract_planar(operands)
    t, have = functools.reduce(_join_named, operands)
    return arranged(t, have, {x: seen[x][0].side for x in output})


# %% [markdown]
# Four tensors joined as a tetrahedron make a good test, since no order of
# contraction avoids recoupling. With spins it must match NumPy.

# %%
equation = "abc,dae,fbd,cfe"
sides = (OUT, OUT, IN), (OUT, IN, IN), (OUT, IN, IN), (OUT, IN, OUT)
network = [
    SymmetricTensor.random([Leg(v, side) for side in each], seed)
    for seed, each in enumerate(sides)
]
dense = np.einsum(equation, *(t.to_dense() for t in network), optimize=True)
assert np.isclose(einsum(equation, *network), dense)

# %% [markdown]
# With fermions NumPy is no guide, but every order must give the same number.

# %%
fermions = [
    SymmetricTensor.random([Leg(mode, leg.side) for leg in t.legs], seed)
    for seed, t in enumerate(network)
]
values = [
    einsum(equation, *fermions, optimize=[first, second, (0, 1)])
    for first in itertools.combinations(range(4), 2)
    for second in itertools.combinations(range(3), 2)
]
assert np.allclose(values, values[0])
assert not np.isclose(
    values[0], np.einsum(equation, *(t.to_dense() for t in fermions))
)

# %% [markdown]
# ## When a twist is needed
#
# `@`, `norm` and the decompositions think of maps, and `einsum` of networks.
# For fermions the two differ by exactly one rule:
#
# > Joining the domain of `a` to the codomain of `b`, `einsum` gives `a @ b`
# > with a twist on every **dual** leg of that bond.
#
# It matters when an algorithm relies on an isometry. Take a site of a matrix
# product state, and make it right-canonical with `lq`. That bends the physical
# leg into the domain, where it is dual. So $QQ^\dagger = 1$, but the network
# of the same picture is not the identity until we twist that leg.

# %%
from tenet import linalg

site = SymmetricTensor.random([Leg(mode, OUT)] * 2 + [Leg(mode, IN)], seed=0)
_, q = linalg.lq(site, ((0,), (1, 2)))
assert [leg.dual for leg in q.domain] == [True, False]

one = identity(q.codomain)
assert allclose(q @ adjoint(q), one)
assert not allclose(einsum("asb,csb->ac", q, adjoint(q)), one)
assert allclose(einsum("asb,csb->ac", twist(q, 1), adjoint(q)), one)

# %% [markdown]
# The same holds for every environment that is built from `q` and its adjoint:
# twist the bent leg in one of the two layers. A twist does nothing to bosons,
# so such a program is right for them too.
#
# Closed loops show the same dependence on the arrow. With three even states
# and one odd, the supertrace is 2 and the plain trace 4.

# %%
plain, dual = (identity(Leg(mode, OUT, flag)) for flag in (False, True))
assert (einsum("aa", plain), einsum("aa", dual)) == (2, 4)
assert trace(plain) == trace(dual) == 4

# %% [markdown]
# ## Exercises
#
# 1. What is the value of a closed loop of $\tau$? And of a loop of one odd
#    fermion mode?

# %% tags=["hide-cell"]
tau, odd = GradedSpace.new(Fibonacci, {"tau": 1}), GradedSpace.new(fZ2, {1: 1})
assert np.isclose(einsum("aa", identity(tau)), (1 + 5**0.5) / 2)
assert einsum("aa", identity(odd)) == -1

# %% [markdown]
# 2. Write the squared norm of `a` as an `einsum`. Would that be safe for
#    fermions?

# %% tags=["hide-cell"]
assert np.isclose(einsum("abc,abc", adjoint(a), a), norm(a) ** 2)
# No: each incoming arrow closes a loop with a sign. Use `norm` or `inner`, or
# twist those legs first.
f = fermions[0]
assert not np.isclose(einsum("abc,abc", adjoint(f), f), norm(f) ** 2)
assert np.isclose(einsum("abc,abc", adjoint(f), twist(f, 2)), norm(f) ** 2)
