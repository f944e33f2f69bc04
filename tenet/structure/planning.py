# Exported from notebooks/4_tensors/08_moves.py
"""From a rearrangement of legs to a plan for the buffer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, TypeAlias

import numpy as np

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
from tenet.structure.legs import Side
from tenet.structure.recoupling import recouple
from tenet.structure.spaces import SectorList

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
