# Exported from notebooks/5_decompositions/04_polar.py
"""The polar decomposition."""

from __future__ import annotations

import functools

from tenet.arguments import as_choice
from tenet.dense.backend import Backend
from tenet.dense.packing import Array, Packing
from tenet.ops.linalg.lowering import Axes, in_map_order, lower
from tenet.structure.layout import Structure, structure_of
from tenet.tensor import SymmetricTensor, wrap


def polar_block(backend: Backend, a: Array, left: bool) -> tuple[Array, Array]:
    if left:
        return backend.polar(a)
    w, p = backend.polar(a.T)
    return w.T, p.T


@functools.lru_cache(maxsize=256)
def polar_frame(
    structure: Structure, left: bool
) -> tuple[Structure, Structure, Packing]:
    legs = structure.domain if left else structure.codomain
    mirror = tuple(leg.mirrored() for leg in legs)
    positive = structure_of(
        structure.provider, mirror + legs if left else legs + mirror
    )
    # P also has the sectors that only its own side reaches, and is 0 there.
    packing = structure.packing_over(positive.labels)
    return in_map_order(structure), positive, packing


def polar(
    t: SymmetricTensor, axes: Axes = None, side: str = "left"
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = W @ P``, or ``P @ W`` for "right".

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`.
    side : {"left", "right"}
        The side on which the isometry stands.

    Returns
    -------
    W : SymmetricTensor
        Always first. Each block has orthonormal columns, or rows if it is
        wide.
    P : SymmetricTensor
        Positive semidefinite, on the domain ("left") or the codomain.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[-2, 0], [0, 3]], [Leg(v, OUT), Leg(v, IN)])
    >>> [factor.data for factor in tenet.linalg.polar(t)]
    [array([-1.,  1.]), array([2., 3.])]
    """
    left = as_choice(side, "side", ("left", "right")) == "left"
    backend, structure, data = lower(t, axes)
    isometry, positive, packing = polar_frame(structure, left)
    w, p = backend.blockwise(polar_block, (data,), (packing,), left)
    return wrap(isometry, w), wrap(positive, p)
