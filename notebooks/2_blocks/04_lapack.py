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
# | a function pointer and `ctypes` | 10 to 20 µs | yes |
#
# A 4 x 4 SVD takes 3 µs, so small blocks take the second route. Large ones
# take the third, and can then run side by side.
#
# ## A Fortran routine through ctypes
#
# SciPy publishes the address of every LAPACK routine for Cython programs.
# Fortran takes all arguments by reference, and ends with `info`: negative
# for a bad argument (our fault), positive when the mathematics failed.

# %% tags=["export"] module="tenet.dense.lapack"
"""LAPACK's routines, called without holding Python's lock."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.dense.packing import Matrix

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


def by_reference(argument: Any) -> Any:
    if type(argument) is bytes:
        return argument
    if type(argument) is not int:
        return ctypes.byref(ctypes.c_char.from_buffer(argument))
    if argument > LARGEST_INDEX:
        raise ValueError(
            f"a block needs {argument:,} entries of workspace, more than "
            "LAPACK's 32-bit integers can count"
        )
    return ctypes.byref(ctypes.c_int(argument))


def call(name: str, char: str, *arguments: Any) -> int:
    """Run a routine on bytes, ints and C-ordered arrays; return `info`."""
    info = ctypes.c_int()
    pointer(name, char)(*map(by_reference, arguments), ctypes.byref(info))
    if info.value < 0:
        raise RuntimeError(f"LAPACK's {name} refused argument {-info.value}")
    return info.value


def scratch(size: int, char: str) -> tuple[Matrix, int]:
    """A workspace and its length, as LAPACK wants them side by side."""
    return np.empty(size, char), size


# %% [markdown]
# ## The SVD, and a second opinion
#
# Fortran stores matrices by columns, so it reads our row-major $A$ as
# $A^T$. No copy is needed to mend that. If $A^T = X S Y$ then
# $A = Y^T S X^T$, and reading LAPACK's outputs by rows transposes them
# back: we merely hand over the two output buffers in swapped order.
#
# LAPACK has two SVD drivers. Divide and conquer (`gesdd`) is much the
# faster above some 25 rows, but once in many millions of calls it fails to
# converge. QR iteration (`gesvd`) is the one for small blocks, and it takes
# over whenever the other gives up.

# %% tags=["export"] module="tenet.dense.drivers"
"""The SVD, eigendecomposition and QR of one NumPy matrix.

Inputs are finite and are never written to. They may be empty.
"""

from numpy.linalg import LinAlgError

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


# %%
rng = np.random.default_rng(0)
for shape in (3, 5), (60, 40), (4, 0):
    a = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    u, s, vh = svd(a)
    assert np.allclose(u * s @ vh, a)
    assert np.allclose(s, np.linalg.svd(a, compute_uv=False))

# %% [markdown]
# ## Hermitian eigenproblems
#
# The same pair of algorithms exists here. For a Hermitian matrix the
# transpose is the complex conjugate, so we conjugate on the way in.


# %% tags=["export"]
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


# %%
for n in 4, 40:
    a = rng.normal(size=(n, n)) + 1j * rng.normal(size=(n, n))
    a = a + a.conj().T
    w, v = eigh(a)
    assert np.allclose(v * w @ v.conj().T, a)

# %% [markdown]
# Without vectors both problems are much cheaper, and there is no divide and
# conquer to fail.


# %% tags=["export"]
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


# %%
for n in 4, 40:
    assert np.allclose(values(a[:n, :n], True), eigh(a[:n, :n])[0])
    assert np.allclose(values(a[:n], False), svd(a[:n])[1])

# %% [markdown]
# ## QR
#
# `geqrf` is the [Householder QR](../1_matrices/02_householder.py) that we
# know. It leaves $R$ in the upper triangle and the reflectors below it, and
# `orgqr` multiplies the reflectors out to as many columns of $Q$ as we ask
# for.


# %% tags=["export"]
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
