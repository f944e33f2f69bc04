# Exported from notebooks/5_decompositions/03_qr.py
"""QR and LQ."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from tenet import dense, tiny
from tenet.arguments import as_choice, as_flag
from tenet.backends.protocol import Backend, Kernel
from tenet.blocks.packing import Array
from tenet.ops.linalg.gauge import phase_of
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.tensor import SymmetricTensor, wrap

METHODS: dict[str, Any] = {
    "lapack": None,
    "mgs": dense.mgs,
    "hqr": dense.hqr,
    "tiny_mgs": tiny.mgs,
    "tiny_hqr": functools.partial(tiny.hqr, mode="reduced"),
}


def qr_block(
    backend: Backend, a: Array, method: str, positive: bool
) -> tuple[Array, Array]:
    if method != "lapack":
        if backend.name != "numpy":
            raise ValueError(f"method={method!r} cannot run inside JAX")
        # The C kernels take no wide matrix; its first columns decide Q.
        q, r = METHODS[method](a[:, : len(a)])
        return q, np.hstack([r, q.conj().T @ a[:, len(a) :]], dtype=r.dtype)
    q, r = backend.qr(a)
    if not positive:
        return q, r
    # The diagonal is real, so its signs have no derivative.
    phases = phase_of(backend, backend.frozen(r.diagonal()))
    return q * phases, phases.conj()[:, None] * r


def factor(
    kernel: Kernel, t: SymmetricTensor, axes: Axes, method: str, positive: bool
) -> tuple[SymmetricTensor, SymmetricTensor]:
    options = (
        as_choice(method, "method", METHODS),
        as_flag(positive, "positive"),
    )
    backend, structure, data = lower(t, axes)
    left, _, right, _ = frame_of(structure)
    results = (left.packing, right.packing) if method == "lapack" else ()
    first, second = backend.blockwise(
        kernel, (data,), (structure.packing,), *options, results=results
    )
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
    return factor(qr_block, t, axes, method, positive)


def lq_block(backend: Backend, a: Array, *options: Any) -> tuple[Array, Array]:
    q, r = qr_block(backend, a.T, *options)
    return r.T, q.T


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
    return factor(lq_block, t, axes, method, positive)
