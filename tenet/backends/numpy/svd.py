# Exported from notebooks/6_numpy/04_svd.py
"""The SVD of one NumPy matrix, which is finite and is never written to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.numpy.drivers import (
    PANEL,
    eigh,
    eigh_in_place,
    is_small,
    orthonormal,
    probe,
    qr,
)
from tenet.backends.numpy.lapack import INTEGERS, call, scratch, wrapped
from tenet.blocks.packing import Matrix
from tenet.dense.magnitude import sum_of_squares
from tenet.dense.scaling import exponent_of, rescaled

# The values, and a function from a rank to that many vectors of each side.
Staged: TypeAlias = tuple[Matrix, Callable[[int], tuple[Matrix, Matrix]]]
Factors: TypeAlias = tuple[Matrix, Matrix, Matrix]


def by_qr_iteration(a: Matrix) -> Factors:
    if not a.size:
        return a[:, :0], np.empty(0, a.real.dtype), a[:0]
    x, s, y, info = wrapped("gesvd", a.dtype.char)(a.T, 1, 0)
    if info:
        raise LinAlgError("the SVD did not converge with any driver")
    return y.T, s, x.T


def by_divide_and_conquer(a: Matrix) -> Factors:
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    u, vh = np.empty((m, k), char), np.empty((k, n), char)
    s = np.empty(k, char.lower())
    work: Any = scratch(4 * k * k + 7 * k + m + n, char, PANEL * k)
    if char.isupper():
        work += (np.empty(k * (5 * k + 2 * max(m, n) + 7), s.dtype),)
    outputs = s, vh, n, u, k, *work, np.empty(8 * k, INTEGERS)
    failed = call("gesdd", char, b"S", n, m, a.copy(), n, *outputs)
    if failed or not (orthonormal(u.T) and orthonormal(vh)):
        return by_qr_iteration(a)
    return u, s, vh


def finished(u: Matrix, s: Matrix, vh: Matrix) -> Staged:
    return s, lambda rank: (u[:, :rank], vh[:rank])


def bidiagonal_values(diagonal: Matrix, above: Matrix) -> Matrix:
    s, char, unused = diagonal.copy(), diagonal.dtype.char, (0, 1) * 3
    arguments = s, above.copy(), *unused, np.empty(4 * len(s), char)
    if call("bdsqr", char, b"U", len(s), 0, 0, 0, *arguments):
        raise LinAlgError("the singular values did not converge")
    return s


def corner(diagonal: Matrix, above: Matrix, size: int) -> Factors:
    """The SVD of the first `size` rows and columns of a bidiagonal matrix."""
    s, char = diagonal[:size].copy(), diagonal.dtype.char
    x, y = np.empty((2, size, size), char)
    work, _ = scratch(3 * size * size + 4 * size, char)
    outputs = x, size, y, size, s, 0, work, np.empty(8 * size, INTEGERS)
    failed = call("bdsdc", char, b"U", b"I", size, s, above.copy(), *outputs)
    if failed or not (orthonormal(x) and orthonormal(y)):
        b = np.diag(diagonal[:size]) + np.diag(above[: size - 1], 1)
        return by_qr_iteration(b)
    return x.T, s, y.T


def enough(diagonal: Matrix, above: Matrix, s: Matrix, rank: int) -> Factors:
    """A corner that holds the leading `rank` vectors, given all values."""
    rounding = np.finfo(s.dtype).eps * s[0]
    left = s[rank - 1] * np.cumprod((s[rank:] / (s[rank - 1] or 1)) ** 2)
    size = rank + 4 + int(1.7 * np.count_nonzero(left > rounding))
    if size < 0.9 * len(s):
        x, found, _ = factors = corner(diagonal, above, size)
        leak = abs(above[size - 1] * x[-1, :rank]).max()
        if (
            leak <= rounding
            and abs(found - s[:size])[:rank].max() <= 16 * rounding
        ):
            return factors
    return corner(diagonal, above, len(s))


def by_bidiagonal(a: Matrix, whole: bool) -> Staged:
    (m, n), char = a.shape, a.dtype.char
    if 5 * n >= 8 * m:
        q, r = qr(a.T)
        s, inner = by_bidiagonal(r.T, whole)
        return s, lambda rank: ((found := inner(rank))[0], found[1] @ q.T)

    packed, real = a.copy(), char.lower()
    (d, e), (tau_q, tau_p) = np.zeros((2, m), real), np.empty((2, m), char)
    work = scratch(PANEL * (m + n + 2 * PANEL), char)
    narrow = work[0], 16 * (m + n)  # panels of 16 columns stay in the cache
    call("gebrd", char, n, m, packed, n, d, e, tau_q, tau_p, *narrow)
    known = corner(d, e, m) if whole else None
    s = known[1] if known else bidiagonal_values(d, e)

    def vectors(rank: int) -> tuple[Matrix, Matrix]:
        u, vh = np.zeros((m, rank), char), np.zeros((rank, n), char)
        if rank:
            x, _, y = known or enough(d, e, s, rank)
            size = len(x)
            # Signs that do not depend on the corner, nor thus on the rank.
            signs = np.copysign(1, y[:rank] @ probe(size, real)[0])
            u[:size], vh[:, :size] = (
                y[:rank].T * signs,
                (x[:, :rank] * signs).T,
            )
            # Reflectors beyond the corner would meet only zeros.
            by_q = n, rank, size, packed, n, tau_q, vh, n
            by_p = rank, m - 1, size - 1, packed[1:], n, tau_p, u[1:], rank
            call("ormqr", char, b"L", b"N", *by_q, *work)
            call("ormlq", char, b"R", b"N", *by_p, *work)
        return u, vh

    return s, vectors


TRUSTED = 6  # values down to the largest over this come from the eigenproblem


def by_gram(a: Matrix, whole: bool) -> Staged:
    w, basis = eigh_in_place(a.conj() @ a.T) or eigh(a @ a.conj().T)
    w, basis = w[::-1], np.ascontiguousarray(basis.T[::-1]).T
    good = int(np.count_nonzero(w > w[0] / TRUSTED**2))
    small, inner = staged(basis[:, good:].conj().T @ a, whole)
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


def staged(a: Matrix, whole: bool = False) -> Staged:
    """The descending singular values, and a way to get their vectors."""
    if not is_large(a):
        return finished(*svd(a))
    if a.shape[0] > a.shape[1]:
        s, vectors = staged(a.T, whole)
        return s, lambda rank: ((found := vectors(rank))[1].T, found[0].T)
    squares = float(sum_of_squares(a.ravel("K")))
    if not 1e-15 < squares < 1e15 and abs(exponent := exponent_of(a)) > 1:
        s, vectors = staged(rescaled(a, -exponent), whole)
        with np.errstate(over="ignore"):
            return rescaled(s, exponent), vectors
    return (by_gram if looks_flat(a, squares) else by_bidiagonal)(a, whole)


def svd(a: Matrix) -> Factors:
    """The compact ``a = u @ diag(s) @ vh``, with `s` descending."""
    if is_small(a):
        return by_qr_iteration(a)
    if not is_large(a):
        return by_divide_and_conquer(a)
    s, vectors = staged(a, whole=True)
    u, vh = vectors(len(s))
    return u, s, vh
