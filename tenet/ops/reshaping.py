# Exported from notebooks/4_tensors/10_reshaping.py
"""Fusing and splitting legs, and trivial legs."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias, cast

from tenet.arguments import as_axes, as_choice
from tenet.ops.contraction import arranged, in_ring_order
from tenet.ops.moves import repartition, twist
from tenet.structure.layout import as_structure, structure_of
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.planning import twists_of
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor, wrap

Preserve: TypeAlias = Literal["einsum", "@"] | None


def _duals_on(side: Side, legs: Sequence[Leg]) -> list[int]:
    """Which of the legs are dual once they are bent to `side`."""
    return [i for i, leg in enumerate(legs) if leg.on(side).dual]


def _can_be_odd(legs: Iterable[Leg]) -> bool:
    """Whether some state of these legs together is a fermion."""
    signs = {1}
    for leg in legs:
        if leg.space.provider.symmetric:  # anyons are contracted untwisted
            twists = set(twists_of(leg.space.labels).tolist())
            signs = {sign * other for sign in signs for other in twists}
    return -1 in signs


def _how_to_fuse(
    legs: Sequence[Leg], preserve: Preserve
) -> tuple[Side, list[int]]:
    """The side on which `legs` are fused, and which are twisted first."""
    first = legs[0]
    if preserve is not None:
        as_choice(preserve, "preserve", ("einsum", "@"))
        if preserve == "@" or first.side is OUT:
            return first.side, []
        return IN, [i for i in _duals_on(IN, legs) if _can_be_odd([legs[i]])]
    for side in first.side, first.mirrored().side:
        if not _can_be_odd(legs[i] for i in _duals_on(side, legs)):
            return side, []
    raise ValueError(
        f"the fermionic legs {tuple(legs)} point both ways, so as one leg "
        "they cannot keep the signs of both `einsum` and `@`. Pass "
        'preserve="einsum" (also for `tensordot`) or preserve="@", the same '
        "at both ends of the bond and to `split`"
    )


def _relabelled(t: SymmetricTensor, legs: Sequence[Leg]) -> SymmetricTensor:
    """The same buffer, under legs that lay it out in the same way."""
    return wrap(structure_of(t.provider, tuple(legs)), t.blocks)


def _replace_legs(
    t: SymmetricTensor,
    axes: tuple[int, ...],
    side: Side,
    new: Sequence[Leg] | None,
) -> SymmetricTensor:
    """Put `new` legs, or one fused leg, in place of `axes`, via `side`."""
    rest = in_ring_order(t.structure, axes)[1]
    if side is OUT:
        rest = rest[::-1]
        moved = repartition(t, axes, rest)
        fused, others = moved.structure.rows, moved.domain
    else:
        moved = repartition(t, rest, axes)
        fused, others = moved.structure.cols, moved.codomain
    new = new or [Leg(fused.space, side).on(t.legs[axes[0]].side)]
    result = _relabelled(moved, [*(leg.on(side) for leg in new), *others])
    placed = result.structure.rows if side is OUT else result.structure.cols
    if placed.space != fused.space:
        old = t.legs[axes[0]]
        raise ValueError(f"the legs {tuple(new)} do not fuse to {old}")
    names = [(min(axes), k) for k in range(len(new))] + [(x, 0) for x in rest]
    sides = [leg.side for leg in (*new, *(t.legs[x] for x in rest))]
    order = sorted(zip(names, sides), key=lambda pair: pair[0])
    return cast("SymmetricTensor", arranged(result, names, dict(order)))


def fuse(
    t: SymmetricTensor, axes: Sequence[int], *, preserve: Preserve = None
) -> SymmetricTensor:
    """Merge some legs, in the given order, into one.

    The new leg takes the side of the first of them and the place of the
    lowest. It is not dual, unless fermionic signs need that. `split` undoes
    this, and fusing `mirrored()` legs at both ends of a bond changes no
    contraction.

    Parameters
    ----------
    t : SymmetricTensor
    axes : sequence of int
    preserve : "einsum" or "@", optional
        Which contraction keeps its fermionic signs; "einsum" includes
        `tensordot`. Give the same at both ends of a bond. The new leg is
        then never dual.

    Raises
    ------
    ValueError
        If fermionic legs point both ways, and `preserve` is not given.

    Examples
    --------
    >>> half = GradedSpace.new(SU2, {SU2Sector(1): 1})
    >>> tenet.fuse(tenet.identity([half, half]), (0, 1)).legs[0]
    Leg(GradedSpace(SU2, {j=0: 1, j=1: 1}), OUT)
    """
    check_tensor(t)
    if not (axes := as_axes(axes, t.ndim)):
        raise ValueError("there are no axes to fuse; see insert_leg")
    side, twisted = _how_to_fuse([t.legs[axis] for axis in axes], preserve)
    if twisted:
        t = twist(t, [axes[i] for i in twisted])
    return _replace_legs(t, axes, side, None)


def split(
    t: SymmetricTensor,
    axis: int,
    legs: Iterable[Leg],
    *,
    preserve: Preserve = None,
) -> SymmetricTensor:
    """Replace a fused leg by the `legs` from which `fuse` made it.

    `preserve` must be what `fuse` was given.
    """
    check_tensor(t)
    (axis,), legs = as_axes([axis], t.ndim), as_structure(legs).legs
    side, twisted = _how_to_fuse(legs, preserve)
    if t.legs[axis].on(side).dual:
        raise ValueError(
            f"the legs {legs} fuse to a leg that points the other way than "
            f"{t.legs[axis]}; try their `mirrored()` forms, or for fermions "
            "the `preserve` that `fuse` was given"
        )
    t = _replace_legs(t, (axis,), side, legs)
    return twist(t, [axis + i for i in twisted]) if twisted else t


def insert_leg(
    t: SymmetricTensor, axis: int, side: Side = OUT, dual: bool = False
) -> SymmetricTensor:
    """Add a trivial leg, which becomes the given axis of the result."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim + 1)
    leg = Leg(GradedSpace.new(t.provider, {t.provider.unit: 1}), side, dual)
    return _relabelled(t, (*t.legs[:axis], leg, *t.legs[axis:]))


def remove_leg(t: SymmetricTensor, axis: int) -> SymmetricTensor:
    """Drop a leg that holds just one copy of the unit sector."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim)
    if t.legs[axis].space.sectors != ((t.provider.unit, 1),):
        raise ValueError(f"axis {axis} is not trivial: {t.legs[axis]}")
    return _relabelled(t, t.legs[:axis] + t.legs[axis + 1 :])
