# Exported from notebooks/6_numpy/02_lapack.py
"""LAPACK's routines, as functions of finite matrices.

A matrix in Fortran's order, such as the transpose of ours, is the quickest.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.numpy.fortran import (
    INTEGERS,
    call,
    checked_size,
    scratch,
    wrapped,
)
from tenet.backends.numpy.threads import without_scipy_threads
from tenet.blocks.packing import Matrix
from tenet.cache import cached

Triple: TypeAlias = tuple[Matrix, Matrix, Matrix]


def gesvd(a: Matrix, vectors: bool = True) -> Triple:
    """The compact ``u, s, vh``, by QR iteration."""
    if not a.size:
        return a[:, :0], np.empty(0, a.real.dtype), a[:0]
    function = wrapped("gesvd", a.dtype.char)
    u, s, vh, info = function(a, vectors, False)  # not full_matrices
    if info:
        raise LinAlgError("the SVD did not converge with any driver")
    return u, s, vh


def syev(a: Matrix, vectors: bool = True) -> tuple[Matrix, Matrix]:
    """``w, v`` of a Hermitian matrix, by QR iteration."""
    if not a.size:
        return np.empty(0, a.real.dtype), a
    function, lower = wrapped("syev", a.dtype.char), True
    if len(a) > 16 and a.dtype.kind == "c":
        w, v, info = without_scipy_threads(lambda: function(a, vectors, lower))
    else:
        w, v, info = function(a, vectors, lower)
    if info:
        raise LinAlgError("eigh did not converge with any driver")
    return w, v


PANEL = 64  # LAPACK's blocked routines want this much workspace per row


@cached(most=256)
def probe(size: int, char: str) -> tuple[Matrix, float]:
    """An irregular vector, and the error that rounding may give its image."""
    steps = np.arange(size)
    vector = np.sign(np.cos(steps**2)) + np.cos(steps) / 2
    return vector.astype(char), float(40 * size * np.finfo(char).eps) ** 2


def _orthonormal(rows: Matrix) -> bool:
    """A check on a driver's vectors, for the price of two products."""
    vector, limit = probe(len(rows), rows.dtype.char)
    error = rows.dot(vector.dot(rows).conj()) - vector
    return bool(np.vdot(error, error).real <= limit)


def gesdd(a: Matrix) -> Triple:
    """The compact ``u, s, vh``, by divide and conquer."""
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    u, vh = np.empty((m, k), char, "F"), np.empty((k, n), char, "F")
    s = np.empty(k, char.lower())
    work = scratch("work", char, 4 * k * k + 7 * k + m + n, PANEL * k)
    if char.isupper():
        work["rwork"] = np.empty(k * (5 * k + 2 * max(m, n) + 7), s.dtype)
    failed = call(
        "gesdd", char, jobz=b"S", m=m, n=n, a=a.copy("F"), lda=m, s=s,
        u=u, ldu=m, vt=vh, ldvt=k, **work, iwork=np.empty(8 * k, INTEGERS),
    )  # fmt: skip
    if failed or not (_orthonormal(u.T) and _orthonormal(vh)):
        return gesvd(a)
    return u, s, vh


def syevd(a: Matrix, vectors: bool = True) -> tuple[Matrix, Matrix]:
    """``w, v`` of a Hermitian matrix, by divide and conquer."""
    n, char = len(a), a.dtype.char
    v, w = np.conjugate(a.T, order="F"), np.empty(n, char.lower())
    squares = 2 * n * n if vectors else 0
    work = scratch("work", char, squares + 6 * n + 1, 2 * PANEL * (n + PANEL))
    if char.isupper():
        work |= scratch("rwork", char.lower(), squares + 5 * n + 1)
    work |= scratch("iwork", INTEGERS, 5 * n + 3)
    failed = call(
        "syevd", char, jobz=b"V" if vectors else b"N", uplo=b"L", n=n,
        a=v, lda=n, w=w, **work,
    )  # fmt: skip
    if failed or (vectors and not _orthonormal(v.T)):
        return syev(a, vectors)
    return w, v


SMALL_QR = 4096  # entries; such a QR is over before a thread wakes


def _panels(char: str, length: int, reflectors: int) -> dict[str, Any]:
    """Workspace for reflecting `length` vectors, in panels if it pays."""
    panel = min(reflectors - 1, PANEL)  # so it is no larger than the matrix
    return scratch("work", char, length, panel * (length + 2 * PANEL))


def geqrf(a: Matrix) -> tuple[Matrix, Matrix]:
    """R above the reflectors of Q, and their `tau`."""
    if a.size <= SMALL_QR:
        packed, tau, _, _ = wrapped("geqrf", a.dtype.char)(a)
        return packed, tau
    (m, n), char = a.shape, a.dtype.char
    packed, tau = a.copy("F"), np.empty(min(m, n), char)
    work = _panels(char, n, len(tau))
    call("geqrf", char, m=m, n=n, a=packed, lda=m, tau=tau, **work)
    return packed, tau


def orgqr(packed: Matrix, tau: Matrix, columns: int) -> Matrix:
    """The first `columns` of Q. This may overwrite `packed`."""
    (m, n), char = packed.shape, packed.dtype.char
    q = packed if columns == n else packed[:, :columns]
    if columns > n:
        q = np.empty((m, columns), char, "F")
        q[:, :n] = packed
    if q.size <= SMALL_QR:
        q, _, _ = wrapped("orgqr", char)(q, tau, columns, True)  # in place
    else:
        k, work = len(tau), _panels(char, columns, len(tau))
        call("orgqr", char, m=m, n=columns, k=k, a=q, lda=m, tau=tau, **work)
    return q


def ormqr(packed: Matrix, tau: Matrix, c: Matrix) -> None:
    """Overwrite `c` with ``Q @ c``, for reflectors in columns."""
    (m, n), char = c.shape, c.dtype.char
    call(
        "ormqr", char, side=b"L", trans=b"N", m=m, n=n, k=len(tau), a=packed,
        lda=m, tau=tau, c=c, ldc=m, **_panels(char, n, len(tau)),
    )  # fmt: skip


def ormlq(packed: Matrix, tau: Matrix, c: Matrix) -> None:
    """Overwrite `c` with ``c @ Q``, for reflectors in rows."""
    (m, n), char = c.shape, c.dtype.char
    call(
        "ormlq", char, side=b"R", trans=b"N", m=m, n=n, k=len(tau), a=packed,
        lda=len(packed), tau=tau, c=c, ldc=m, **_panels(char, m, len(tau)),
    )  # fmt: skip


def gebrd(a: Matrix) -> tuple[Matrix, Matrix, Matrix, Matrix, Matrix]:
    """Bidiagonalise a tall matrix: ``packed, d, e, tau_q, tau_p``."""
    (m, n), char, packed = a.shape, a.dtype.char, a.copy("F")
    d, e = np.zeros((2, n), char.lower())
    tau_q, tau_p = np.empty((2, n), char)
    work = scratch("work", char, m, 16 * (m + n) - m)  # 16 stay in the cache
    call(
        "gebrd", char, m=m, n=n, a=packed, lda=m, d=d, e=e,
        tauq=tau_q, taup=tau_p, **work,
    )  # fmt: skip
    return packed, d, e, tau_q, tau_p


def bdsqr(d: Matrix, e: Matrix) -> Matrix:
    """The singular values of a bidiagonal matrix."""
    s, char = d.copy(), d.dtype.char
    if call(
        "bdsqr", char, uplo=b"U", n=len(s), ncvt=0, nru=0, ncc=0, d=s,
        e=e.copy(), vt=0, ldvt=1, u=0, ldu=1, c=0, ldc=1,
        work=np.empty(4 * len(s), char),
    ):  # fmt: skip
        raise LinAlgError("the singular values did not converge")
    return s


def bdsdc(d: Matrix, e: Matrix) -> Triple:
    """``u, s, vh`` of a bidiagonal matrix, by divide and conquer."""
    s, n, char = d.copy(), len(d), d.dtype.char
    u, vh = np.empty((n, n), char, "F"), np.empty((n, n), char, "F")
    failed = call(
        "bdsdc", char, uplo=b"U", compq=b"I", n=n, d=s, e=e.copy(),
        u=u, ldu=n, vt=vh, ldvt=n, q=0, iq=0,
        work=np.empty(checked_size(3 * n * n + 4 * n), char),
        iwork=np.empty(8 * n, INTEGERS),
    )  # fmt: skip
    if failed or not (_orthonormal(u.T) and _orthonormal(vh)):
        return gesvd(np.diag(d) + np.diag(e[: n - 1], 1))
    return u, s, vh
