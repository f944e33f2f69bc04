# Exported from notebooks/5_decompositions/05_eigh.py
"""Eigenvalues and eigenvectors of any square map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array, Matrix
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.structure.layout import check_square
from tenet.tensor import SymmetricTensor, wrap


def _eig_block(backend: Backend, a: Array, vectors: bool) -> Sequence[Array]:
    """The eigenvalues of one matrix, and perhaps its eigenvectors."""
    found = backend.xp.linalg.eig(a) if vectors else [backend.eigvals(a)]
    return [x + 0j for x in found]


def _eig_diagonal(d: Matrix, vectors: bool) -> Sequence[Matrix]:
    """The same for a diagonal matrix."""
    return [d + 0j, np.ones_like(d) + 0j] if vectors else [d + 0j]


def _eig(t: SymmetricTensor, vectors: bool) -> list[SymmetricTensor]:
    """W, and perhaps V, of a lowered tensor."""
    check_square(t.structure, "eig" if vectors else "eigvals")
    left, middle, _, _ = frame_of(t.structure)
    packings = middle.packing, left.packing
    found = t.blocks.blockwise(_eig_block, _eig_diagonal, packings, vectors)
    return list(map(wrap, (middle, left), found))


def eig(
    t: SymmetricTensor, axes: Axes = None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``T @ V = V @ W`` for the square map ``T = repartition(t, *axes)``.

    Returns ``(W, V)`` on the legs of `eigh`. Both are complex, and the
    eigenvalues are in no particular order. JAX refuses to differentiate
    this; `eigvals` does differentiate.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> t = tenet.from_dense([[0, -1], [1, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eig(t)[0].to_dense().diagonal()
    array([0.+1.j, 0.-1.j])
    """
    w, v = _eig(lower(t, axes), vectors=True)
    return w, v


def eigvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The W of `eig`, without the eigenvectors."""
    return _eig(lower(t, axes), vectors=False)[0]
