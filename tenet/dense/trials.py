# Exported from notebooks/1_matrices/01_gram_schmidt.py
"""Experiments on QR: a naive method, hard matrices, and a score."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray


def classical(a: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Classical Gram-Schmidt, for comparison only: it is not stable."""
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n), a.dtype)
    for j in range(n):
        r[:j, j] = q[:, :j].conj().T @ a[:, j]
        v = a[:, j] - q[:, :j] @ r[:j, j]
        r[j, j] = np.linalg.norm(v)
        q[:, j] = v / r[j, j]
    return q, r


def conditioned(
    m: int, n: int, kappa: float, dtype: DTypeLike = np.float32, seed: int = 0
) -> NDArray[Any]:
    """A random real m x n matrix, m >= n, with condition number `kappa`.

    Examples
    --------
    >>> round(np.linalg.cond(conditioned(6, 3, 100)))
    100
    """
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(rng.standard_normal((m, n))).Q
    right = np.linalg.qr(rng.standard_normal((n, n))).Q
    stretches = np.geomspace(1, 1 / kappa, n)
    return np.asarray(left * stretches @ right, dtype)


def orthogonality_loss(q: ArrayLike) -> float:
    """The largest entry of ``q† q - I``, computed in double precision.

    Examples
    --------
    >>> orthogonality_loss([[1, 0], [0, 2]])
    3.0
    """
    q = np.asarray(q, np.complex128 if np.iscomplexobj(q) else np.float64)
    return float(np.abs(q.conj().T @ q - np.eye(q.shape[1])).max(initial=0))
