# Exported from notebooks/2_blocks/04_lapack.py
"""The SVD, eigendecomposition and QR of one NumPy matrix.

Inputs are finite and are never written to. They may be empty.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tenet.dense.lapack import (
    call,
    scratch,
    wrapped,
)
from tenet.dense.packing import Matrix

# Below this many entries, divide and conquer has nothing to divide.
SMALL = 640
PANEL = 64  # LAPACK's blocked routines want this much workspace per row


def svd_divide_and_conquer(a: Matrix) -> tuple[Matrix, Matrix, Matrix] | None:
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    u, vh = np.empty((m, k), char), np.empty((k, n), char)
    s = np.empty(k, char.lower())
    if char.islower():
        work: Any = scratch(4 * k * k + 7 * k + PANEL * (m + n), char)
    else:
        real = np.empty(k * max(5 * k + 7, 2 * max(m, n) + 2 * k + 1), s.dtype)
        work = *scratch(k * k + 3 * k + PANEL * (m + n), char), real
    outputs = s, vh, n, u, k
    integers = np.empty(8 * k, np.intc)
    if call("gesdd", char, b"S", n, m, a.copy(), n, *outputs, *work, integers):
        return None
    # Some failures come back as NaN with a clean status.
    sample = np.concatenate([s, u[0], vh[:, 0]])
    return (u, s, vh) if np.isfinite(sample).all() else None


def svd(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The compact ``a = u @ diag(s) @ vh``, with `s` descending."""
    if a.size > SMALL and (found := svd_divide_and_conquer(a)):
        return found
    if not a.size:
        return a[:, :0], np.empty(0, a.real.dtype), a[:0]
    x, s, y, info = wrapped("gesvd", a.dtype.char)(a.T, 1, 0)
    if info:
        raise LinAlgError("the SVD did not converge with any driver")
    return y.T, s, x.T


def eigh_divide_and_conquer(a: Matrix) -> tuple[Matrix, Matrix] | None:
    n, char = len(a), a.dtype.char
    w, v = np.empty(n, char.lower()), np.conjugate(a, order="C")
    work: Any = scratch(2 * n * n + 2 * PANEL * (n + PANEL), char)
    if char.isupper():
        work += scratch(2 * n * n + 5 * n + 1, char.lower())
    work += scratch(5 * n + 3, "i")
    if call("syevd", char, b"V", b"L", n, v, n, w, *work):
        return None
    return (w, v.T) if np.isfinite(w + v[:, 0]).all() else None


def eigh(a: Matrix) -> tuple[Matrix, Matrix]:
    """``a = v @ diag(w) @ v.conj().T`` for Hermitian `a`; `w` ascends."""
    if a.size > SMALL and (found := eigh_divide_and_conquer(a)):
        return found
    if not a.size:
        return np.empty(0, a.real.dtype), a
    w, v, info = wrapped("syev", a.dtype.char)(a, 1, 1)
    if info:
        raise LinAlgError("eigh did not converge with any driver")
    return w, v


def values(a: Matrix, hermitian: bool) -> Matrix:
    """The eigenvalues of a Hermitian matrix, or else the singular values."""
    if not 0 < a.size <= SMALL:
        return (np.linalg.eigvalsh if hermitian else np.linalg.svdvals)(a)
    *results, info = wrapped("syev" if hermitian else "gesvd", a.dtype.char)(
        a.T, 0
    )
    if info:
        raise LinAlgError("the values did not converge")
    found: Matrix = results[0 if hermitian else 1]
    return found


@functools.lru_cache(maxsize=1024)
def upper_triangle(rows: int, cols: int, char: str) -> Matrix:
    return np.asfortranarray(np.triu(np.ones((rows, cols), char)))


def qr(a: Matrix, complete: bool = False) -> tuple[Matrix, Matrix]:
    """``a = q @ r``; with `complete`, `q` gains columns until square."""
    (m, n), char = a.shape, a.dtype.char
    k = m if m < n else n
    width = m if complete else k
    if not k:
        return np.eye(m, width, dtype=char), a[:0]
    if a.size <= SMALL and width == k:
        packed, tau, _, _ = wrapped("geqrf", char)(a)
        q, _, _ = wrapped("orgqr", char)(packed[:, :k], tau)
        return q, packed[:k] * upper_triangle(k, n, char)
    columns, tau = np.empty((max(n, width), m), char), np.empty(k, char)
    columns[:n] = a.T
    work = scratch(PANEL * len(columns), char)
    call("geqrf", char, m, n, columns, m, tau, *work)
    r = np.tril(columns[:n, :k]).T
    call("orgqr", char, m, width, k, columns, m, tau, *work)
    return columns[:width].T, r
