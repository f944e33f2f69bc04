# %% [markdown]
# # Moving legs
#
# With the change of basis in hand, three functions cover every way of
# rearranging a tensor:
#
# | Function | Order of legs | Sides | Crossings |
# |---|---|---|---|
# | `transpose(t, axes)` | new | kept | as for bosons or fermions |
# | `repartition(t, left, right)` | new | new | as for bosons or fermions |
# | `braid(t, axes, levels)` | new | kept or new | over and under, by level |
#
# A fourth, `twist(t, axes)`, turns legs about themselves without moving them.
#
# Anyons must be told which leg passes over. For them the first two
# functions do what can be done in the plane, and refuse the rest.
#
# ## From a request to a plan
#
# The [mixing](07_recoupling.py) depends on sectors only, and is found once.
# Pairing it with the boxes of the two layouts gives a
# [plan](../2_blocks/05_plans.py), which is cheap to make for each new set of
# degeneracies. If the mixing came in factors, there is one plan for each.

# %% tags=["export", "hide-input"] module="tenet.structure.planning"
"""From a rearrangement of legs to a plan for the buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np

from tenet.arguments import as_axes, as_flag, as_integer, as_pair
from tenet.blocks.packing import Matrix
from tenet.blocks.plans import LARGEST_TABLE, SMALL_BOX, Plan, SparseMap, chain
from tenet.cache import cached, cached_arrays
from tenet.errors import CapabilityError
from tenet.structure.layout import (
    Pairs,
    Structure,
    boxes_of,
    find_boxes,
    structure_of,
)
from tenet.structure.legs import IN, OUT, Side
from tenet.structure.recoupling import recouple
from tenet.structure.spaces import SectorList
from tenet.tensor import SymmetricTensor, check_tensor, wrap

# %% tags=["export"]
# Levels by axis, or "planar", or None for whatever the symmetry allows.
Crossings: TypeAlias = tuple[int, ...] | Literal["planar"] | None


def ring_of(structure: Structure) -> tuple[int, ...]:
    """The axes in the order of a walk around the tensor."""
    return structure.out_axes + structure.in_axes[::-1]


@cached()
def twists_of(labels: SectorList) -> Matrix:
    """The twist of each sector."""
    return np.array([labels.provider.twist(c) for c in labels.sectors])


@cached_arrays()
def _with_twists(
    mixing: SparseMap,
    pairs: Pairs,
    twists: tuple[tuple[int, SectorList], ...],
    turns: int,
) -> SparseMap:
    """The mixing, after some legs (in map order) have been twisted."""
    weights = mixing.weights
    for column, labels in twists:
        phases = twists_of(labels) ** float(turns)
        weights = weights * phases[pairs.choices[mixing.sources, column]]
    return SparseMap(mixing.sources, mixing.targets, weights)


# %% [markdown]
# The mixing says which block goes where. The boxes add where each block lies
# in the two buffers.


# %% tags=["export"]
def _plans_between(
    source: Structure,
    target: Structure,
    axes: tuple[int, ...],
    factors: Sequence[SparseMap],
) -> list[Plan]:
    """The plans that mix blocks, where new axis i is old axis ``axes[i]``."""
    # A plan wants the axes of both sets of boxes in the same order.
    old = source.out_axes + source.in_axes
    new = [axes[axis] for axis in target.out_axes + target.in_axes]
    if len(factors) == 1:
        boxes = boxes_of(target).on_axes([new.index(axis) for axis in old])
        return [Plan(boxes_of(source), boxes, factors[0])]
    # With so many blocks, it pays to leave out the axes of length 1.
    wide = [x for x in old if max(source.legs[x].space.degeneracies) > 1]
    return chain(
        find_boxes(source).on_axes([old.index(axis) for axis in wide]),
        find_boxes(target).on_axes([new.index(axis) for axis in wide]),
        factors,
    )


# %% [markdown]
# What is left is to read the request: where each leg goes on the ring, and
# whether the symmetry allows the crossings that this takes.


# %% tags=["export"]
@cached_arrays(most=2**11)
def plan_move(
    source: Structure,
    axes: tuple[int, ...],
    sides: tuple[Side, ...],
    crossings: Crossings,
    twisted: tuple[int, ...] = (),
    turns: int = 1,
) -> tuple[Structure, Sequence[Plan]]:
    """The new structure and its plans; none if the buffer stays as it is.

    New axis i is old axis ``axes[i]``, on the side ``sides[i]``. The old
    axes in `twisted` first get that many `turns` about themselves.
    """
    provider, map_order = source.provider, source.out_axes + source.in_axes
    twists = tuple(
        (map_order.index(axis), labels)
        for axis in twisted
        if (twists_of(labels := source.legs[axis].space.labels) != 1).any()
    )
    legs = tuple([source.legs[x].on(side) for x, side in zip(axes, sides)])
    target, old = structure_of(provider, legs), ring_of(source)
    ring = tuple([old.index(axes[axis]) for axis in ring_of(target)])
    unmoved = tuple(range(len(ring)))
    same_cut = len(source.out_axes) == len(target.out_axes)
    if ring == unmoved and same_cut and not twists:
        return target, ()

    if isinstance(crossings, tuple):
        levels = tuple([crossings[axis] for axis in old])
    elif provider.symmetric and crossings is None:
        levels = unmoved
    elif ring == unmoved[ring[0] :] + unmoved[: ring[0]]:
        levels = None
    elif crossings == "planar":
        raise ValueError("this move is not planar: some legs would cross")
    else:
        raise CapabilityError(
            f"this move makes legs cross, and for {provider!r} it matters "
            "which passes over (the symmetry is not `symmetric`); say so "
            "with tenet.braid(t, axes, levels)"
        )
    start, end = ((s.rows.forest, s.cols.forest) for s in (source, target))
    # Factors pay only where a table can sort the blocks for them.
    size = source.packing.size
    whole = size > LARGEST_TABLE and size > SMALL_BOX * len(source.pairs.row)
    first, *others = recouple(start, end, ring, levels, whole)
    if twists:
        first = _with_twists(first, source.pairs, twists, turns)
    return target, _plans_between(source, target, axes, [first, *others])


# %% tags=["export"] module="tenet.ops.moves"
"""Transposing, repartitioning and braiding."""

Order: TypeAlias = tuple[tuple[int, ...], tuple[Side, ...]]


def apply_plans(
    t: SymmetricTensor, structure: Structure, plans: Sequence[Plan]
) -> SymmetricTensor:
    """The tensor on `structure` that the plans make of `t`."""
    blocks, rows, cols = t.blocks, structure.rows, structure.cols
    if not plans:
        return t if structure is t.structure else wrap(structure, blocks)
    # Only between square matrices does a diagonal go to a diagonal.
    is_matrix = len(rows.factors) == len(cols.factors) == len(plans) == 1
    if not (is_matrix and rows.space == cols.space):
        blocks = blocks.full()
    for plan in plans:
        blocks = blocks.moved(plan, structure.packing)
    return wrap(structure, blocks)


def _as_permutation(axes: Iterable[int], rank: int) -> tuple[int, ...]:
    """Accept a list of all the axes."""
    axes = as_axes(axes, rank)
    if len(axes) < rank:
        missing = sorted(set(range(rank)) - set(axes))
        raise ValueError(
            f"every axis must be listed, but {missing} is missing"
        )
    return axes


def _keeping_sides(t: SymmetricTensor, axes: Iterable[int]) -> Order:
    """These axes, each on the side that it has."""
    legs = t.legs
    order = _as_permutation(axes, len(legs))
    return order, tuple([legs[axis].side for axis in order])


def changing_sides(t: SymmetricTensor, left: Any, right: Any) -> Order:
    """The `left` axis or axes going out, and the `right` ones coming in."""
    left = tuple(left) if hasattr(left, "__iter__") else (left,)
    right = tuple(right) if hasattr(right, "__iter__") else (right,)
    order = _as_permutation(left + right, len(t.structure.legs))
    return order, (OUT,) * len(left) + (IN,) * len(right)


# %% [markdown]
# ## The four moves
#
# Each checks its arguments, and applies the plans.


# %% tags=["export"]
def transpose(
    t: SymmetricTensor, axes: Sequence[int] | None = None
) -> SymmetricTensor:
    """Reorder the axes, by default in reverse. Each leg keeps its side.

    For a group this is ``numpy.transpose`` of the dense array. Fermions
    gain a sign for every two odd legs that cross.

    Raises
    ------
    CapabilityError
        If anyons would have to cross; use `braid`.
    """
    check_tensor(t)
    order = _keeping_sides(t, range(t.ndim)[::-1] if axes is None else axes)
    return apply_plans(t, *plan_move(t.structure, *order, None))


def repartition(
    t: SymmetricTensor,
    left: Sequence[int],
    right: Sequence[int],
    *,
    planar: bool = False,
) -> SymmetricTensor:
    """Make `left` the codomain and `right` the domain, in that order.

    A leg that changes side also flips `dual`. This is TensorKit's
    ``permute``; for anyons, and with `planar`, it is TensorKit's
    ``transpose``, which turns the tensor in the plane. The two differ only
    in fermionic signs.

    Raises
    ------
    ValueError
        Unless `left` and `right` together list every axis once.
    CapabilityError
        If anyons would have to cross; use `braid`.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 2})
    >>> cup = tenet.repartition(tenet.identity(v), (0, 1), ())
    >>> [leg.dual for leg in cup.legs]
    [False, True]
    """
    check_tensor(t)
    order = changing_sides(t, left, right)
    crossings: Crossings = "planar" if as_flag(planar, "planar") else None
    return apply_plans(t, *plan_move(t.structure, *order, crossings))


# %% [markdown]
# The other two say how legs pass each other, and how they turn.


# %% tags=["export"]
def braid(
    t: SymmetricTensor, axes: Any, levels: Sequence[int]
) -> SymmetricTensor:
    """Reorder the axes, saying which legs pass over which.

    Parameters
    ----------
    t : SymmetricTensor
    axes : sequence of int, or (left, right)
        A new order as for `transpose`, or a new partition as for
        `repartition`.
    levels : sequence of int
        One for each axis of `t`. Neighbours x, y of the ring cross with
        ``R[x, y]`` if x has the lower level, and otherwise with the inverse
        of ``R[y, x]``, as in TensorKit.

    Examples
    --------
    >>> v = GradedSpace.new(tenet.symmetry.Fibonacci, {"tau": 1})
    >>> t = tenet.identity([v, v])
    >>> over = tenet.braid(t, (1, 0, 2, 3), levels=(0, 1, 2, 3))
    >>> tenet.allclose(tenet.braid(over, (1, 0, 2, 3), (1, 0, 2, 3)), t)
    True
    """
    check_tensor(t)
    if not hasattr(levels, "__len__") or len(levels) != t.ndim:
        raise ValueError(
            f"expected {t.ndim} levels, one per axis, not {levels!r}"
        )
    crossings = tuple(as_integer(level, "a level") for level in levels)
    axes = list(axes) if hasattr(axes, "__iter__") else [axes]
    if any(hasattr(part, "__iter__") for part in axes):
        order = changing_sides(t, *as_pair(axes, "(left, right)"))
    else:
        order = _keeping_sides(t, axes)
    return apply_plans(t, *plan_move(t.structure, *order, crossings))


def twist(
    t: SymmetricTensor, axes: Sequence[int] | int, turns: int = 1
) -> SymmetricTensor:
    """Turn each of the given legs about itself; -1 `turns` undo one.

    This multiplies odd fermions by -1, anyons by a phase, and bosons by 1.
    """
    check_tensor(t)
    order, turns = _keeping_sides(t, range(t.ndim)), as_integer(turns, "turns")
    return apply_plans(
        t, *plan_move(t.structure, *order, None, as_axes(axes, t.ndim), turns)
    )


# %% [markdown]
# ## Spins: just a transposition
#
# For a group, the dense array knows nothing of sides. Every repartition
# must equal `numpy.transpose`, and we try them all.

# %%
import itertools

from tenet.ops.arithmetic import allclose, norm
from tenet.ops.construct import from_blocks, identity
from tenet.ops.convert import to_dense
from tenet.structure.legs import Leg
from tenet.structure.spaces import GradedSpace
from tenet.symmetry import SU2, Fibonacci, SU2Sector, fZ2

v = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(1): 2, SU2Sector(2): 1})
t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN, dual=True), Leg(v, IN)], 0)
for axes, cut in itertools.product(itertools.permutations(range(3)), range(4)):
    moved = repartition(t, axes[:cut], axes[cut:])
    assert np.allclose(to_dense(moved), to_dense(t).transpose(axes))

# %% [markdown]
# ## Fermions: a sign
#
# In the state $0.8\,|00\rangle + 0.6\,|11\rangle$, exchanging the two modes
# exchanges two particles. Turning the picture in the plane reaches the same
# order of legs with no crossing, and so with no sign.

# %%
mode = GradedSpace.new(fZ2, {0: 1, 1: 1})
pair = from_blocks([Leg(mode, OUT)] * 2, {(0, 0): [[0.8]], (1, 1): [[0.6]]})
assert to_dense(transpose(pair, (1, 0)))[1, 1] == -0.6
assert to_dense(repartition(pair, (1, 0), (), planar=True))[1, 1] == 0.6
assert twist(pair, 0) == transpose(pair, (1, 0))  # the two differ by a twist

# %% [markdown]
# ## Anyons: over is not under
#
# ```text
#    \ /       │ │          \ /       │ │
#     /        │ │           \        │ │
#    / \   ≠   │ │    but   / \   =   │ │
#    \ /       │ │          \ /       │ │
#     /        │ │           /        │ │
#    / \       │ │          / \       │ │
# ```
#
# Two crossings of the same kind do not cancel, while opposite ones do.

# %%
tau = GradedSpace.new(Fibonacci, {"tau": 1})
one, exchanged = identity([tau, tau]), (1, 0, 2, 3)
once = braid(one, exchanged, levels=(0, 1, 2, 3))
assert allclose(braid(once, exchanged, levels=(1, 0, 2, 3)), one)
assert not allclose(braid(once, exchanged, levels=(0, 1, 2, 3)), one)
with np.testing.assert_raises_regex(CapabilityError, "tenet.braid"):
    transpose(one, exchanged)

# %% [markdown]
# ## Exercises
#
# 1. After how many equal crossings do two Fibonacci anyons come back to the
#    identity?

# %% tags=["hide-cell"]
braided, crossings = once, 1
while not allclose(braided, one):
    braided = braid(braided, exchanged, levels=(0, 1, 2, 3))
    crossings += 1
assert crossings == 10  # the phases are tenth roots of unity

# %% [markdown]
# 2. Bend the identity on $\tau$ into a cup, with both legs `OUT`. Its one
#    stored number changes. Why, and what stays the same?

# %% tags=["hide-cell"]
# The coupled sector was τ, of weight d, and is now the unit, of weight 1.
cup = repartition(identity(tau), (0, 1), ())
assert np.allclose(cup.data, tau.dim**0.5)
assert np.isclose(norm(cup), norm(identity(tau)))
