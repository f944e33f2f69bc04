# Exported from notebooks/4_tensors/08_moves.py
"""From a rearrangement of legs to a plan for the buffer."""

from __future__ import annotations

import functools
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from tenet.cache import cache_bytes
from tenet.dense.boxes import Boxes, Mixing, Plan
from tenet.dense.packing import Matrix
from tenet.errors import CapabilityError
from tenet.structure.layout import Pairs, Structure, boxes_of, structure_of
from tenet.structure.legs import Side
from tenet.structure.recoupling import recouple
from tenet.structure.spaces import SectorList
from tenet.symmetry.protocol import twist_of

# Levels by axis, or "planar", or None for whatever the symmetry allows.
Crossings: TypeAlias = tuple[int, ...] | Literal["planar"] | None


class Route(NamedTuple):
    """The new structure, and the plan; None if the buffer stays as it is."""

    structure: Structure
    plan: Plan | None

    @property
    def nbytes(self) -> int:
        return self.plan.nbytes if self.plan else 0


def ring_of(structure: Structure) -> tuple[int, ...]:
    """The axes in the order of a walk around the tensor."""
    return structure.out_axes + structure.in_axes[::-1]


@functools.lru_cache(maxsize=1024)
def twists_of(labels: SectorList) -> Matrix:
    return np.array([twist_of(labels.provider, c) for c in labels.sectors])


@cache_bytes(2**26)
def with_twists(
    mixing: Mixing, pairs: Pairs, twists: Any, turns: int
) -> Mixing:
    weights = mixing.weights
    for column, labels in twists:
        phases = twists_of(labels) ** float(turns)
        weights = weights * phases[pairs.choices[mixing.sources, column]]
    return Mixing(mixing.sources, mixing.targets, weights)


@cache_bytes(2**27, most=2**11)
def route_of(
    source: Structure,
    axes: tuple[int, ...],
    sides: tuple[Side, ...],
    crossings: Crossings,
    twisted: tuple[int, ...] = (),
    turns: int = 1,
) -> Route:
    """New axis i is old axis ``axes[i]``, on the side ``sides[i]``.

    The old axes in `twisted` first get that many `turns` about themselves.
    """
    provider, map_order = source.provider, source.out_axes + source.in_axes
    twists = tuple(
        (map_order.index(axis), labels)
        for axis in twisted
        if (twists_of(labels := source.legs[axis].space.labels) != 1).any()
    )
    legs = tuple(
        [source.legs[axis].on(side) for axis, side in zip(axes, sides)]
    )
    target, old = structure_of(provider, legs), ring_of(source)
    ring = tuple([old.index(axes[axis]) for axis in ring_of(target)])
    unmoved = tuple(range(len(ring)))
    same_cut = len(source.out_axes) == len(target.out_axes)
    if ring == unmoved and same_cut and not twists:
        return Route(target, None)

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
    ends = [(s.rows.forest, s.cols.forest) for s in (source, target)]
    mixing = recouple(*ends, ring, levels)
    if twists:
        mixing = with_twists(mixing, source.pairs, twists, turns)
    # A plan wants the axes of both sets of boxes in the same order.
    new = [axes[axis] for axis in target.out_axes + target.in_axes]
    order = [new.index(axis) for axis in map_order]
    size, offsets, dims, strides = boxes_of(target)
    boxes = Boxes(size, offsets, dims.take(order, 1), strides.take(order, 1))
    return Route(target, Plan(boxes_of(source), boxes, mixing))
