# Exported from notebooks/6_algebra/02_reshaping.py
"""Fusing and splitting legs, and trivial legs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

from tenet.arguments import as_axes
from tenet.ops.contraction import around_ring, arranged
from tenet.ops.moves import repartition
from tenet.structure.layout import (
    as_structure,
    structure_of,
)
from tenet.structure.legs import OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor, derived


def relabelled(t: SymmetricTensor, legs: Sequence[Leg]) -> SymmetricTensor:
    return derived(structure_of(t.provider, tuple(legs)), t.data, t)


def replace_legs(
    t: SymmetricTensor,
    axes: tuple[int, ...],
    side: Side,
    new: Sequence[Leg] | None,
) -> SymmetricTensor:
    """Put `new` legs, or one fused leg, in place of `axes` on `side`."""
    rest = around_ring(t.structure, axes)[1]
    if side is OUT:
        rest = rest[::-1]
        moved = repartition(t, axes, rest)
        fused, others = moved.structure.rows, moved.domain
    else:
        moved = repartition(t, rest, axes)
        fused, others = moved.structure.cols, moved.codomain
    new = new or [Leg(fused.space, side)]
    result = relabelled(moved, [*(leg.on(side) for leg in new), *others])
    if (
        result.structure.rows if side is OUT else result.structure.cols
    ).space != fused.space:
        raise ValueError(
            f"the legs {tuple(new)} do not fuse to {t.legs[axes[0]]}"
        )
    names = [(min(axes), k) for k in range(len(new))] + [(x, 0) for x in rest]
    sides = [leg.side for leg in (*new, *(t.legs[x] for x in rest))]
    order = sorted(zip(names, sides), key=lambda pair: pair[0])
    return cast("SymmetricTensor", arranged(result, names, dict(order)))


def fuse(t: SymmetricTensor, axes: Sequence[int]) -> SymmetricTensor:
    """Merge some legs, in the given order, into one.

    The new leg is not dual. It takes the side of the first of them and the
    place of the lowest. `split` undoes this.

    Examples
    --------
    >>> half = GradedSpace.new(SU2, {SU2Sector(1): 1})
    >>> tenet.fuse(tenet.identity([half, half]), (0, 1)).legs[0]
    Leg(GradedSpace(SU2, {j=0: 1, j=1: 1}), OUT)
    """
    check_tensor(t)
    if not (axes := as_axes(axes, t.ndim)):
        raise ValueError("there are no axes to fuse; see insert_leg")
    return replace_legs(t, axes, t.legs[axes[0]].side, None)


def split(
    t: SymmetricTensor, axis: int, legs: Iterable[Leg]
) -> SymmetricTensor:
    """Replace a fused leg by the `legs` from which `fuse` made it."""
    check_tensor(t)
    axes, legs = as_axes([axis], t.ndim), as_structure(legs).legs
    if t.legs[axes[0]].on(legs[0].side).dual:
        raise ValueError(
            f"the legs {legs} fuse to a leg that points the other way than "
            f"{t.legs[axes[0]]}; try their `mirrored()` forms"
        )
    return replace_legs(t, axes, legs[0].side, legs)


def insert_leg(
    t: SymmetricTensor, axis: int, side: Side = OUT, dual: bool = False
) -> SymmetricTensor:
    """Add a trivial leg, which becomes the given axis of the result."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim + 1)
    leg = Leg(GradedSpace.new(t.provider, {t.provider.unit: 1}), side, dual)
    return relabelled(t, (*t.legs[:axis], leg, *t.legs[axis:]))


def remove_leg(t: SymmetricTensor, axis: int) -> SymmetricTensor:
    """Drop a leg that holds just one copy of the unit sector."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim)
    if t.legs[axis].space.sectors != ((t.provider.unit, 1),):
        raise ValueError(f"axis {axis} is not trivial: {t.legs[axis]}")
    return relabelled(t, t.legs[:axis] + t.legs[axis + 1 :])
