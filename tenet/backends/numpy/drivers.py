# Exported from notebooks/6_numpy/02_lapack.py
"""The eigendecomposition and QR of one NumPy matrix.

Inputs are finite and are never written to. They may be empty.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.numpy.lapack import (
    INTEGERS,
    call,
    scratch,
    wrapped,
)
from tenet.backends.numpy.threads import crowded, without_scipy_threads
from tenet.blocks.packing import Matrix
from tenet.cache import cached

SMALL = 900  # entries; below this, divide and conquer gains nothing
PANEL = 64  # LAPACK's blocked routines want this much workspace per row


def is_small(a: Matrix, most: int = SMALL) -> bool:
    """Whether to take the route that is quick to call but holds the lock."""
    return a.size <= most // 4 or (a.size <= most and not crowded.get())


@cached(most=256)
def probe(size: int, char: str) -> tuple[Matrix, float]:
    """An irregular vector, and the error that rounding may give its image."""
    vector = (
        np.sign(np.cos(np.arange(size) ** 2)) + np.cos(np.arange(size)) / 2
    )
    return vector.astype(char), float(40 * size * np.finfo(char).eps) ** 2


def orthonormal(rows: Matrix) -> bool:
    """A check on a driver's vectors, for the price of two products."""
    vector, limit = probe(len(rows), rows.dtype.char)
    error = rows.dot(vector.dot(rows).conj()) - vector
    return bool(np.vdot(error, error).real <= limit)


SYEV_WAKES_BLAS = 16  # rows


def wrapped_syev(a: Matrix, *options: int) -> Any:
    """SciPy's `syev`, kept from waking a second set of threads."""
    syev = wrapped("syev", a.dtype.char)
    if a.dtype.kind != "c":
        return syev(a, *options)
    return without_scipy_threads(functools.partial(syev, a, *options))


def eigh_in_place(v: Matrix) -> tuple[Matrix, Matrix] | None:
    """Divide and conquer on the conjugate of `v`, which it overwrites."""
    n, char = len(v), v.dtype.char
    w = np.empty(n, char.lower())
    work: Any = scratch(2 * n * n + 6 * n + 1, char, 2 * PANEL * (n + PANEL))
    if char.isupper():
        work += scratch(2 * n * n + 5 * n + 1, char.lower())
    work += scratch(5 * n + 3, INTEGERS)
    if call("syevd", char, b"V", b"L", n, v, n, w, *work):
        return None
    return (w, v.T) if orthonormal(v) else None


def eigh(a: Matrix) -> tuple[Matrix, Matrix]:
    """``a = v @ diag(w) @ v.conj().T`` for Hermitian `a`; `w` ascends."""
    if not is_small(a) and (
        found := eigh_in_place(np.conjugate(a, order="C"))
    ):
        return found
    if not a.size:
        return np.empty(0, a.real.dtype), a
    if len(a) > SYEV_WAKES_BLAS:
        w, v, info = wrapped_syev(a, 1, 1)
    else:
        w, v, info = wrapped("syev", a.dtype.char)(a, 1, 1)
    if info:
        raise LinAlgError("eigh did not converge with any driver")
    return w, v


def values(a: Matrix, hermitian: bool) -> Matrix:
    """The eigenvalues of a Hermitian matrix, or else the singular values."""
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    found, name = np.empty(k, char.lower()), "syev" if hermitian else "gesvd"
    if not k:
        return found
    if is_small(a):
        watched = hermitian and n > SYEV_WAKES_BLAS
        driver = wrapped_syev if watched else wrapped(name, char)
        *results, info = driver(a.T, 0)
        found = results[0 if hermitian else 1]
    else:
        work: Any = scratch(4 * k + max(m, n), char, 3 * PANEL * (k + PANEL))
        work += (np.empty(5 * k, found.dtype),) * char.isupper()
        if hermitian:
            info = call(name, char, b"N", b"L", n, a.copy(), n, found, *work)
        else:
            unused = 0, 1, 0, 1
            info = call(
                name,
                char,
                b"N",
                b"N",
                n,
                m,
                a.copy(),
                n,
                found,
                *unused,
                *work,
            )
    if info:
        raise LinAlgError("the values did not converge")
    return found


def eigvals(a: Matrix) -> Matrix:
    """The complex eigenvalues of any square matrix, in the order of `eig`."""
    return np.linalg.eig(a)[0].astype(a.dtype.char.upper())


UNBLOCKED = 4096  # entries; a QR this small is over before a thread wakes


@cached(most=256)
def upper_triangle(rows: int, cols: int, char: str) -> Matrix:
    return np.asfortranarray(np.triu(np.ones((rows, cols), char)))


def qr(a: Matrix, complete: bool = False) -> tuple[Matrix, Matrix]:
    """``a = q @ r``; with `complete`, `q` gains columns until square."""
    (m, n), char = a.shape, a.dtype.char
    k = m if m < n else n
    width = m if complete else k
    if not k:
        return np.eye(m, width, dtype=char), a[:0]
    if is_small(a, UNBLOCKED) and width == k:
        packed, tau, _, _ = wrapped("geqrf", char)(a)
        r = (packed if k == m else packed[:k]) * upper_triangle(k, n, char)
        packed = packed if k == n else packed[:, :k]
        return wrapped("orgqr", char)(packed, tau, k, True)[0], r
    columns, tau = np.empty((max(n, width), m), char), np.empty(k, char)
    columns[:n] = a.T
    # A panel has at most k columns, so this is no larger than the matrix.
    work = scratch(len(columns), char, min(k - 1, PANEL) * len(columns))
    call("geqrf", char, m, n, columns, m, tau, *work)
    r = np.zeros((n, k), char)
    call("lacpy", char, b"U", k, n, columns, m, r, k)
    call("orgqr", char, m, width, k, columns, m, tau, *work)
    return columns[:width].T, r.T
