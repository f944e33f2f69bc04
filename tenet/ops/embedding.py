# Exported from notebooks/4_tensors/10_reshaping.py
"""Tensors on larger spaces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from tenet.arguments import as_axes, as_dtype
from tenet.blocks.plans import Boxes, Plan, copying
from tenet.blocks.storage import Blocks
from tenet.cache import cached_arrays
from tenet.ops.construct import Spaces, on_side
from tenet.ops.moves import apply_plans
from tenet.structure.layout import (
    Structure,
    as_structure,
    boxes_of,
    structure_of,
)
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.recoupling import paths_of
from tenet.structure.spaces import GradedSpace
from tenet.structure.tables import Numbering, find_rows
from tenet.tensor import Legs, SymmetricTensor, check_tensor, wrap


@cached_arrays()
def _embedding(
    small: Structure, large: Structure, shifted: tuple[int, ...]
) -> tuple[Structure, list[Plan]]:
    """Blocks go to the start of each axis, or the end of a `shifted` one."""
    number = Numbering()
    forests = [(s.rows.forest, s.cols.forest) for s in (small, large)]
    blocks = find_rows(*[paths_of(*pair, number) for pair in forests])
    source, target = boxes_of(small), boxes_of(large)
    strides = target.strides[blocks]
    at_end = np.isin(small.out_axes + small.in_axes, shifted)
    skipped = (at_end * (target.dims[blocks] - source.dims) * strides).sum(1)
    offsets = target.offsets[blocks] + skipped
    corners = Boxes(target.size, offsets, source.dims, strides)
    return large, [Plan(source, corners, copying(len(blocks)))]


def _check_alike(old: Sequence[Leg], new: Sequence[Leg]) -> None:
    """Raise unless the legs differ only in their sectors and sizes."""
    a, b = (
        [(x.space.provider, x.side, x.dual) for x in y] for y in (old, new)
    )
    if a != b:
        raise ValueError(
            f"the symmetries, sides and duals of {old} and {new} must agree"
        )


def embed(t: SymmetricTensor, legs: Legs) -> SymmetricTensor:
    """The same tensor on legs with more copies or sectors, padded with zeros.

    Examples
    --------
    >>> small, large = (GradedSpace.new(U1, {0: m}) for m in (1, 2))
    >>> one = tenet.identity(small)
    >>> tenet.embed(one, [Leg(small, OUT), Leg(large, IN)]).to_dense()
    array([[1., 0.]])
    """
    check_tensor(t)
    large = as_structure(legs)
    _check_alike(t.legs, large.legs)
    for axis, (old, new) in enumerate(zip(t.legs, large.legs)):
        if any(m > new.space.degeneracy(c) for c, m in old.space.sectors):
            raise ValueError(
                f"on axis {axis}, {old.space} does not fit in {new.space}"
            )
    return apply_plans(t, *_embedding(t.structure, large, ()))


def direct_sum(
    a: SymmetricTensor,
    b: SymmetricTensor,
    axes: Sequence[int] | int | None = None,
) -> SymmetricTensor:
    """Join two tensors block-diagonally along `axes`, by default all.

    On those axes the degeneracies add, with the copies of `a` first. The
    other legs must be equal. Along one axis this is a concatenation.
    """
    check_tensor(a, b)
    _check_alike(a.legs, b.legs)
    axes = as_axes(range(a.ndim) if axes is None else axes, a.ndim)
    legs = list(a.legs)
    for axis, (x, y) in enumerate(zip(a.legs, b.legs)):
        if axis in axes:
            mine, theirs = (Counter(dict(z.space.sectors)) for z in (x, y))
            space = GradedSpace.new(a.provider, mine + theirs)
            legs[axis] = Leg(space, x.side, x.dual)
        elif x != y:
            raise ValueError(f"axis {axis} is not summed, but {x} is not {y}")
    large = structure_of(a.provider, tuple(legs))
    first = apply_plans(a, *_embedding(a.structure, large, ()))
    return first + apply_plans(b, *_embedding(b.structure, large, axes))


def isometry(
    codomain: Spaces, domain: Spaces, dtype: DTypeLike = float
) -> SymmetricTensor:
    """The map W with ``adjoint(W) @ W = 1`` whose blocks are ``eye(m, n)``.

    The legs are read as by `identity`. For a random isometry, take the Q of
    a random tensor.
    """
    structure = as_structure(on_side(codomain, OUT) + on_side(domain, IN))
    labels = structure.cols.coupled
    shapes = structure.packing_over(labels).shapes
    for c, (m, n) in zip(labels.sectors, shapes):
        if m < n:
            raise ValueError(
                f"no isometry exists: the domain has {n} copies of {c}, and "
                f"the codomain {m}"
            )
    flat = np.zeros(structure.packing.size, as_dtype(dtype))
    flat[structure.packing.diagonal] = 1
    return wrap(structure, Blocks(structure.packing, flat))
