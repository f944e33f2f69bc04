# Exported from notebooks/4_tensors/08_moves.py
"""Transposing, repartitioning and braiding."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from tenet.arguments import as_axes, as_flag, as_integer, as_pair
from tenet.blocks.plans import Plan
from tenet.structure.layout import Structure
from tenet.structure.legs import IN, OUT, Side
from tenet.structure.planning import Crossings, plan_move
from tenet.tensor import SymmetricTensor, check_tensor, wrap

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
