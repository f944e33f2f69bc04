# Exported from notebooks/5_decompositions/05_eigh.py
"""Eigenvalues and eigenvectors of any square map."""

from __future__ import annotations

from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.structure.layout import check_square
from tenet.tensor import SymmetricTensor, wrap, wrap_diagonal


def eig_block(backend: Backend, a: Array) -> tuple[Array, Array]:
    w, v = backend.xp.linalg.eig(a)
    return w + 0j, v + 0j


def eigvals_block(backend: Backend, a: Array) -> tuple[Array]:
    return (backend.eigvals(a),)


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
    backend, structure, data = lower(t, axes)
    check_square(structure, "eig")
    frame = frame_of(structure)
    w, v = backend.blockwise(eig_block, (data,), (structure.packing,))
    return wrap_diagonal(frame.middle, w), wrap(frame.left, v)


def eigvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The W of `eig`, without the eigenvectors."""
    backend, structure, data = lower(t, axes)
    check_square(structure, "eigvals")
    (w,) = backend.blockwise(eigvals_block, (data,), (structure.packing,))
    return wrap_diagonal(frame_of(structure).middle, w)
