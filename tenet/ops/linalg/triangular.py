# Exported from notebooks/5_decompositions/03_qr.py
"""QR and LQ."""

from __future__ import annotations

from tenet.dense.backend import Backend
from tenet.dense.packing import Array
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.tensor import SymmetricTensor, wrap


def qr_block(backend: Backend, a: Array) -> tuple[Array, Array]:
    return backend.qr(a)


def qr(
    t: SymmetricTensor, axes: Axes = None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = Q @ R``, with Q isometric.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`, whose bond and legs the factors have.

    Returns
    -------
    Q : SymmetricTensor
    R : SymmetricTensor
        Upper triangular in each sector.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> q, r = tenet.linalg.qr(t)
    >>> tenet.allclose(q @ r, t)
    True
    """
    backend, structure, data = lower(t, axes)
    frame = frame_of(structure)
    q, r = backend.blockwise(qr_block, (data,), (structure.packing,))
    return wrap(frame.left, q), wrap(frame.right, r)


def lq_block(backend: Backend, a: Array) -> tuple[Array, Array]:
    q, r = qr_block(backend, a.T)
    return r.T, q.T


def lq(
    t: SymmetricTensor, axes: Axes = None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = L @ Q``: the mirror image of `qr`.

    L is lower triangular in each sector, and ``Q @ adjoint(Q)`` is the
    identity on the bond.
    """
    backend, structure, data = lower(t, axes)
    frame = frame_of(structure)
    ell, q = backend.blockwise(lq_block, (data,), (structure.packing,))
    return wrap(frame.left, ell), wrap(frame.right, q)
