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
# LAPACK names each routine four times, with a letter for the type of the
# entries. We give the name without it, and NumPy's character for the type.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.lapack"
"""LAPACK's routines, called without holding Python's lock."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.backends.numpy.blas import NUMPY_MODULE, symbols_of
from tenet.backends.numpy.threads import crowded, without_scipy_threads
from tenet.blocks.packing import Matrix
from tenet.cache import cached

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


# %% [markdown]
# Where is the routine? NumPy's wheel carries a whole LAPACK in its OpenBLAS,
# and we take it from there if we can. Then our products, our factorizations
# and the user's NumPy calls all share [one set of threads](01_threads.py).
#
# Otherwise we turn to SciPy, which publishes the address of every routine for
# Cython programs. Its integers may have 32 bits or 64, and a wrong guess would
# write outside our arrays. So we let LAPACK write one, its version number, and
# see how much room that takes.


# %% tags=["export"]
def from_scipy(name: str) -> Any:
    """A routine that SciPy publishes."""
    capsule = cython_lapack.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_address = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_address(capsule, get_name(capsule)))


def scipy_integer() -> Any:
    """The type of the integers in SciPy's LAPACK."""
    major, minor, patch = ((ctypes.c_int32 * 2)(-1, -1) for _ in range(3))
    from_scipy("ilaver")(major, minor, patch)
    return ctypes.c_int32 if major[1] == -1 else ctypes.c_int64


@functools.cache
def routine(name: str, char: str) -> tuple[Any, Any]:
    """A routine and the type of its integers: NumPy's copy, else SciPy's."""
    name = full_name(name, char)
    # The wheels' OpenBLAS marks its names so; the 64 is its integers' width.
    function = getattr(symbols_of(NUMPY_MODULE), f"scipy_{name}_64_", None)
    if function is None:
        return from_scipy(name), scipy_integer()
    function.restype = None
    return function, ctypes.c_int64


# %% [markdown]
# Fortran takes all arguments by reference, and ends with `info`: negative
# for a bad argument (our fault), positive when the mathematics failed.
#
# The caller also brings the workspace. A routine *needs* some, and runs faster
# with more, in which it gathers a panel of columns for one matrix product. We
# keep every length within 32 bits, whichever LAPACK we have, and only the
# needed part is a reason to refuse a block.

# %% tags=["export"]
INTEGERS = "q"  # a workspace of these is large enough for either width


def checked_size(size: int) -> int:
    """The same size, if LAPACK can count that far."""
    if size > LARGEST_INDEX:
        raise ValueError(
            f"a block needs {size:,} entries of workspace, more than "
            "LAPACK's 32-bit integers can count"
        )
    return size


@cached(most=4096)
def integer(value: int, c_type: Any) -> Any:
    """A reference to an integer that LAPACK will only read."""
    return ctypes.byref(c_type(checked_size(value)))


address_of = (ctypes.c_char * 0).from_buffer


def call(name: str, char: str, *arguments: Any) -> int:
    """Run a routine on bytes, ints and C-ordered arrays; return `info`."""
    function, c_type = routine(name, char)
    info = c_type()
    references = [
        integer(x, c_type)
        if type(x) is int
        else x
        if type(x) is bytes
        else address_of(x)
        for x in arguments
    ]
    function(*references, ctypes.byref(info))
    if info.value < 0:
        raise RuntimeError(f"LAPACK's {name} refused argument {-info.value}")
    return int(info.value)


def scratch(needed: int, char: str, extra: int = 0) -> tuple[Matrix, int]:
    """A workspace and its length, with as much of `extra` as LAPACK counts."""
    size = min(checked_size(needed) + extra, LARGEST_INDEX)
    return np.empty(size, char), size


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

# %% tags=["export"] module="tenet.backends.numpy.drivers"
"""The eigendecomposition and QR of one NumPy matrix.

Inputs are finite and are never written to. They may be empty.
"""

from numpy.linalg import LinAlgError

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


# %% [markdown]
# One small routine needs watching. For complex matrices of more than 16 rows,
# SciPy's `syev` wakes the threads of its own OpenBLAS, though the job is far
# too short for `run_each` to suspect it.


# %% tags=["export"]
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
# subject of the [next chapter](04_svd.py).
#
# The eigenvalues of a general matrix are another matter. They come in the
# order in which the iteration happens to find them, and LAPACK iterates
# differently when no vectors are wanted. The only sure way to the order of
# `eig` is to make the same call.


# %% tags=["export"]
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
