# Exported from notebooks/5_decompositions/03_qr.py
"""QR and LQ."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tenet import dense, tiny
from tenet.arguments import as_choice, as_flag
from tenet.backends.protocol import Backend, Kernel
from tenet.blocks.packing import Array, Matrix
from tenet.blocks.storage import Blocks
from tenet.dense.magnitude import polar_form
from tenet.ops.linalg.gauge import phase_of
from tenet.ops.linalg.lowering import Axes, frame_of, is_traced, lower
from tenet.tensor import SymmetricTensor, wrap

_METHODS: dict[str, Callable[[Matrix], Sequence[Matrix]]] = {
    "mgs": dense.mgs,
    "hqr": dense.hqr,
    "tiny_mgs": tiny.mgs,
    "tiny_hqr": functools.partial(tiny.hqr, mode="reduced"),
}


def _qr_block(
    backend: Backend, a: Array, method: str, positive: bool
) -> Sequence[Array]:
    """``q, r`` of one matrix."""
    if method != "lapack":
        # The C kernels take no wide matrix; its first columns decide Q.
        q, r = _METHODS[method](a[:, : len(a)])
        return q, np.hstack([r, q.conj().T @ a[:, len(a) :]], dtype=r.dtype)
    if not positive:
        return backend.qr_of(a)
    (q, r), xp = backend.qr_of(a), backend.xp
    # The diagonal is real, so its signs have no derivative.
    diagonal = xp.real(xp.linalg.diagonal(backend.stop_gradient(r)))
    signs = phase_of(backend, diagonal)
    return q * signs, signs[:, None] * r


def _qr_diagonal(d: Matrix, method: str, positive: bool) -> Sequence[Matrix]:
    """The diagonals of ``q, r``, with the signs that LAPACK would choose."""
    q, r = polar_form(d)
    reflected = -np.copysign(1, d.real)  # unless the entry is real already
    signs = 1 if positive else np.where(d.imag == 0, q.real, reflected)
    return q * signs, (r * signs).astype(d.dtype)


def _factors(
    kernels: tuple[Kernel, Kernel],
    t: SymmetricTensor,
    method: str,
    positive: bool,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """The two factors of a lowered tensor, by a full and a diagonal kernel."""
    method = as_choice(method, "method", ["lapack", *_METHODS])
    left, _, right, _ = frame_of(t.structure)
    blocks, packings = t.blocks, (left.packing, right.packing)
    options = method, as_flag(positive, "positive")
    if method == "lapack":
        first, second = blocks.blockwise(*kernels, packings, *options)
        return wrap(left, first), wrap(right, second)
    if is_traced(t):
        raise ValueError(f"method={method!r} cannot run inside JAX")
    host = Blocks(blocks.packing, blocks.backend.to_host(t.data))
    found = host.blockwise(*kernels, packings, *options)
    first, second = (blocks.store_vectors(x.packing, x.array) for x in found)
    return wrap(left, first), wrap(right, second)


def qr(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    method: str = "lapack",
    positive: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = Q @ R``, with Q isometric.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`, whose bond and legs the factors have.
    method : {"lapack", "mgs", "hqr", "tiny_mgs", "tiny_hqr"}
        The kernel: LAPACK, `tenet.dense`'s, or `tenet.tiny`'s, which take
        real tensors and return float32. Only LAPACK runs under JAX.
    positive : bool
        Make R's diagonal real and non-negative, which for full rank makes
        the factors unique. The methods other than LAPACK always do.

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
    return _factors(
        (_qr_block, _qr_diagonal), lower(t, axes), method, positive
    )


def _lq_block(
    backend: Backend, a: Array, method: str, positive: bool
) -> Sequence[Array]:
    """``l, q`` of one matrix."""
    q, r = _qr_block(backend, a.T, method, positive)
    return r.T, q.T


def _lq_diagonal(d: Matrix, method: str, positive: bool) -> Sequence[Matrix]:
    """The diagonals of ``l, q``."""
    return _qr_diagonal(d, method, positive)[::-1]


def lq(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    method: str = "lapack",
    positive: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = L @ Q``: the mirror image of `qr`.

    L is lower triangular in each sector, and ``Q @ adjoint(Q)`` is the
    identity on the bond.
    """
    return _factors(
        (_lq_block, _lq_diagonal), lower(t, axes), method, positive
    )
