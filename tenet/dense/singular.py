# Exported from notebooks/2_blocks/05_svd.py
"""The SVD of one NumPy matrix, which is finite and is never written to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from tenet.dense.drivers import (
    PANEL,
    eigh,
    eigh_in_place,
    is_small,
    orthonormal,
    qr,
)
from tenet.dense.lapack import call, checked_size, scratch, wrapped
from tenet.dense.magnitude import exponent_of, rescaled, sum_of_squares
from tenet.dense.packing import Matrix

# The values, and a function from a rank to that many vectors of each side.
Staged: TypeAlias = tuple[Matrix, Callable[[int], tuple[Matrix, Matrix]]]


def by_qr_iteration(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    if not a.size:
        return a[:, :0], np.empty(0, a.real.dtype), a[:0]
    x, s, y, info = wrapped("gesvd", a.dtype.char)(a.T, 1, 0)
    if info:
        raise LinAlgError("the SVD did not converge with any driver")
    return y.T, s, x.T


def by_divide_and_conquer(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    u, vh = np.empty((m, k), char), np.empty((k, n), char)
    s = np.empty(k, char.lower())
    work: Any = scratch(4 * k * k + 7 * k + PANEL * k + m + n, char)
    if char.isupper():
        work += (np.empty(k * (5 * k + 2 * max(m, n) + 7), s.dtype),)
    outputs = s, vh, n, u, k, *work, np.empty(8 * k, "i")
    failed = call("gesdd", char, b"S", n, m, a.copy(), n, *outputs)
    if failed or not (orthonormal(u.T) and orthonormal(vh)):
        return by_qr_iteration(a)
    return u, s, vh


def finished(u: Matrix, s: Matrix, vh: Matrix) -> Staged:
    return s, lambda rank: (u[:, :rank], vh[:rank])


def by_bidiagonal(a: Matrix) -> Staged:
    (m, n), char = a.shape, a.dtype.char
    if 5 * n >= 8 * m:
        q, r = qr(a.T)
        s, inner = by_bidiagonal(r.T)
        return s, lambda rank: ((found := inner(rank))[0], found[1] @ q.T)

    packed, real = a.copy(), char.lower()
    (s, above), (tau_q, tau_p) = np.empty((2, m), real), np.empty((2, m), char)
    work = scratch(PANEL * (m + n + 2 * PANEL), char)
    narrow = work[0], 16 * (m + n)  # panels of 16 columns stay in the cache
    call("gebrd", char, n, m, packed, n, s, above, tau_q, tau_p, *narrow)
    x, y = np.empty((2, m, m), real)
    spare = (
        np.empty(checked_size(3 * m * m + 4 * m), real),
        np.empty(8 * m, "i"),
    )
    failed = call(
        "bdsdc", real, b"U", b"I", m, s, above, x, m, y, m, s, 0, *spare
    )
    if failed or not (orthonormal(x) and orthonormal(y)):
        return finished(*by_qr_iteration(a))

    def vectors(rank: int) -> tuple[Matrix, Matrix]:
        u, vh = y[:, :rank].astype(char), np.zeros((rank, n), char)
        vh[:, :m], back = x[:rank], b"T" if char == real else b"C"
        if rank:
            call(
                "ormbr",
                char,
                b"Q",
                b"L",
                b"N",
                n,
                rank,
                m,
                packed,
                n,
                tau_q,
                vh,
                n,
                *work,
            )
            call(
                "ormbr",
                char,
                b"P",
                b"R",
                back,
                rank,
                m,
                n,
                packed,
                n,
                tau_p,
                u,
                rank,
                *work,
            )
        return u, vh

    return s, vectors


TRUSTED = 6  # values down to the largest over this come from the eigenproblem


def by_gram(a: Matrix) -> Staged:
    w, basis = eigh_in_place(a.conj() @ a.T) or eigh(a @ a.conj().T)
    w, basis = w[::-1], np.ascontiguousarray(basis.T[::-1]).T
    good = int(np.count_nonzero(w > w[0] / TRUSTED**2))
    small, inner = staged(basis[:, good:].conj().T @ a)
    s = np.minimum.accumulate(np.append(np.sqrt(w[:good]), small))

    def vectors(rank: int) -> tuple[Matrix, Matrix]:
        u, vh = (
            basis[:, : min(rank, good)],
            np.empty((rank, a.shape[1]), a.dtype),
        )
        top = np.matmul(u.conj().T, a, vh[:good])
        top /= s[: len(top), None]
        if rank <= good:
            return u, vh
        x, vh[good:] = inner(rank - good)
        overlap = vh[good:] @ top.conj().T
        if sum_of_squares(overlap.ravel()) < np.finfo(a.dtype).eps:
            vh[good:] -= overlap @ top
        else:  # values near zero, whose vectors may point anywhere
            q, r = qr(vh.T)
            vh[good:] = (q * np.copysign(1, r.diagonal().real)).T[good:]
        return np.vstack([u.T, x.T @ basis[:, good:].T]).T, vh

    return s, vectors


def is_large(a: Matrix) -> bool:
    """Whether a few more calls are cheap beside the arithmetic."""
    return bool(min(a.shape) >= 24 and a.size * min(a.shape) >= 100**3)


def looks_flat(a: Matrix, squares: float) -> bool:
    rows = a[:: len(a) // 12].conj() @ a.T
    fourths = sum_of_squares(rows.ravel()) * len(a) / len(rows)
    return bool(squares**2 > 0.3 * len(a) * fourths)


def staged(a: Matrix) -> Staged:
    """The descending singular values, and a way to get their vectors."""
    if not is_large(a):
        return finished(*svd(a))
    if a.shape[0] > a.shape[1]:
        s, vectors = staged(a.T)
        return s, lambda rank: ((found := vectors(rank))[1].T, found[0].T)
    squares = float(sum_of_squares(a.ravel("K")))
    if not 1e-15 < squares < 1e15 and abs(exponent := exponent_of(a)) > 1:
        s, vectors = staged(rescaled(a, -exponent))
        with np.errstate(over="ignore"):
            return rescaled(s, exponent), vectors
    return by_gram(a) if looks_flat(a, squares) else by_bidiagonal(a)


def svd(a: Matrix) -> tuple[Matrix, Matrix, Matrix]:
    """The compact ``a = u @ diag(s) @ vh``, with `s` descending."""
    if is_small(a):
        return by_qr_iteration(a)
    if not is_large(a):
        return by_divide_and_conquer(a)
    s, vectors = staged(a)
    u, vh = vectors(len(s))
    return u, s, vh
