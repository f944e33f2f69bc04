# %% [markdown]
# # Calling LAPACK
#
# The first part showed how a factorization works. For production we want
# LAPACK's, and Python offers three ways to reach it:
#
# | Route | Overhead | Releases Python's lock |
# |---|---|---|
# | `numpy.linalg` | 7 to 20 µs | yes, but computes `float32` in double |
# | `scipy.linalg.lapack` | about 1 µs | no |
# | a function pointer and `ctypes` | 5 to 10 µs | yes |
#
# A 4 x 4 SVD takes 3 µs, so small blocks take the second route. Large ones
# take the third, and can then run side by side.
#
# ## A Fortran routine through ctypes
#
# SciPy publishes the address of every LAPACK routine for Cython programs.
# Fortran takes all arguments by reference, and ends with `info`: negative
# for a bad argument (our fault), positive when the mathematics failed.

# %% tags=["export", "hide-input"] module="tenet.dense.lapack"
"""LAPACK's routines, called without holding Python's lock."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.dense.packing import Matrix
from tenet.dense.threads import crowded

# %% tags=["export"]
PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
COMPLEX_NAMES = {"sy": "he", "or": "un"}
LARGEST_INDEX = 2**31 - 1


def full_name(name: str, char: str) -> str:
    """``syev`` is ``dsyev`` for real doubles, ``zheev`` for complex."""
    if char.isupper():
        name = COMPLEX_NAMES.get(name[:2], name[:2]) + name[2:]
    return PREFIXES[char] + name


@functools.cache
def wrapped(name: str, char: str) -> Any:
    """SciPy's wrapper of a routine: quick to call, but holds the lock."""
    return getattr(scipy.linalg.lapack, full_name(name, char))


@functools.cache
def pointer(name: str, char: str) -> Any:
    capsule = cython_lapack.__pyx_capi__[full_name(name, char)]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_address = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_address(capsule, get_name(capsule)))


def checked_size(size: int) -> int:
    if size > LARGEST_INDEX:
        raise ValueError(
            f"a block needs {size:,} entries of workspace, more than "
            "LAPACK's 32-bit integers can count"
        )
    return size


@functools.lru_cache(maxsize=4096)
def integer(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(checked_size(value)))


address_of = (ctypes.c_char * 0).from_buffer


def call(name: str, char: str, *arguments: Any) -> int:
    """Run a routine on bytes, ints and C-ordered arrays; return `info`."""
    info = ctypes.c_int()
    references = [
        integer(x)
        if type(x) is int
        else x
        if type(x) is bytes
        else address_of(x)
        for x in arguments
    ]
    pointer(name, char)(*references, ctypes.byref(info))
    if info.value < 0:
        raise RuntimeError(f"LAPACK's {name} refused argument {-info.value}")
    return info.value


def scratch(size: int, char: str) -> tuple[Matrix, int]:
    """A workspace and its length, as LAPACK wants them side by side."""
    return np.empty(checked_size(size), char), size


# %% [markdown]
# ## Hermitian eigenproblems
#
# LAPACK has two drivers. Divide and conquer (`syevd`) is the faster above
# some 30 rows, but on rare occasions it fails to converge. QR iteration
# (`syev`) is the one for small blocks, and takes over whenever the other gives
# up. Some failures even come with a clean status, as NaN or as vectors that
# are not quite orthogonal, so we try the result on one vector.
#
# Small blocks go through SciPy's wrapper. While it holds Python's lock no
# other thread can start its next block, so in a `crowded` job only the very
# smallest count as small.
#
# Fortran stores matrices by columns, so it reads our rows as the transpose.
# For a Hermitian matrix that is the complex conjugate, and we conjugate on the
# way in.

# %% tags=["export"] module="tenet.dense.drivers"
"""The eigendecomposition and QR of one NumPy matrix.

Inputs are finite and are never written to. They may be empty.
"""

from numpy.linalg import LinAlgError

SMALL = 900  # entries; below this, divide and conquer gains nothing
PANEL = 64  # LAPACK's blocked routines want this much workspace per row


def is_small(a: Matrix, most: int = SMALL) -> bool:
    """Whether to take the route that is quick to call but holds the lock."""
    return a.size <= most // 4 or (a.size <= most and not crowded.get())


@functools.lru_cache(maxsize=256)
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


def eigh_in_place(v: Matrix) -> tuple[Matrix, Matrix] | None:
    """Divide and conquer on the conjugate of `v`, which it overwrites."""
    n, char = len(v), v.dtype.char
    w = np.empty(n, char.lower())
    work: Any = scratch(2 * n * n + 2 * PANEL * (n + PANEL), char)
    if char.isupper():
        work += scratch(2 * n * n + 5 * n + 1, char.lower())
    work += scratch(5 * n + 3, "i")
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
    w, v, info = wrapped("syev", a.dtype.char)(a, 1, 1)
    if info:
        raise LinAlgError("eigh did not converge with any driver")
    return w, v


# %%
rng = np.random.default_rng(0)
for n in 4, 40:
    a = rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))
    a = a + a.conj().T
    w, v = eigh(a)
    assert np.allclose(v * w @ v.conj().T, a)

# %% [markdown]
# Without vectors the problem is much cheaper, and there is no divide and
# conquer to fail. The same goes for singular values, whose vectors are the
# subject of the [next chapter](05_svd.py), and for the eigenvalues of a
# general matrix.


# %% tags=["export"]
def values(a: Matrix, hermitian: bool) -> Matrix:
    """The eigenvalues of a Hermitian matrix, or else the singular values."""
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    found, name = np.empty(k, char.lower()), "syev" if hermitian else "gesvd"
    if not k:
        return found
    if is_small(a):
        *results, info = wrapped(name, char)(a.T, 0)
        found = results[0 if hermitian else 1]
    else:
        work: Any = scratch(k * k + PANEL * (m + n), char)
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
    n, char = len(a), a.dtype.char
    if not n:
        return np.empty(0, char.upper())
    if n > 75:  # here the order would differ from that with vectors
        return np.linalg.eig(a)[0].astype(char.upper())
    parts = np.empty((1 if char.isupper() else 2, n), char)
    work: Any = scratch(PANEL * (n + 2 * PANEL), char)
    work += (np.empty(2 * n, char.lower()),) * char.isupper()
    if call(
        "geev", char, b"N", b"N", n, a.T.copy(), n, *parts, 0, 1, 0, 1, *work
    ):
        raise LinAlgError("the eigenvalues did not converge")
    return np.ascontiguousarray(parts.T).view(char.upper()).ravel()


# %%
for n in 4, 40:
    assert np.allclose(values(a[:n, :n], True), eigh(a[:n, :n])[0])
    assert np.allclose(values(a[:n], False), scipy.linalg.svdvals(a[:n]))
    assert np.allclose(
        eigvals(a.real[:n, -n:]), np.linalg.eigvals(a.real[:n, -n:])
    )

# %% [markdown]
# ## QR
#
# `geqrf` is the [Householder QR](../1_matrices/02_householder.py) that we
# know. It leaves $R$ in the upper triangle and the reflectors below it, and
# `orgqr` multiplies the reflectors out to as many columns of $Q$ as we ask
# for.


# %% tags=["export"]
UNBLOCKED = 4096  # entries; a QR this small is over before a thread wakes


@functools.lru_cache(maxsize=256)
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
    work = scratch(PANEL * len(columns), char)
    call("geqrf", char, m, n, columns, m, tau, *work)
    r = np.zeros((n, k), char)
    call("lacpy", char, b"U", k, n, columns, m, r, k)
    call("orgqr", char, m, width, k, columns, m, tau, *work)
    return columns[:width].T, r.T


# %%
for shape in (5, 3), (3, 5), (50, 30):
    a = rng.normal(size=shape)
    q, r = qr(a)
    assert np.allclose(q @ r, a) and np.array_equal(r, np.triu(r))
    q, _ = qr(a, complete=True)
    assert np.allclose(q.T @ q, np.eye(len(a)))
    assert np.allclose(
        q[:, len(r) :].T @ a, 0
    )  # the rest of q is a null space
