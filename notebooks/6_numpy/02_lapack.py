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

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.fortran"
"""Find a routine of LAPACK, and call it without holding Python's lock."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.backends.numpy.blas import NUMPY_MODULE, symbols_of
from tenet.backends.numpy.threads import without_scipy_threads
from tenet.blocks.packing import Matrix
from tenet.cache import cached

# %% tags=["export"]
PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
COMPLEX_NAMES = {"sy": "he", "or": "un"}
LARGEST_INDEX = 2**31 - 1

IntegerType: TypeAlias = type[ctypes.c_int32 | ctypes.c_int64]


def _full_name(name: str, char: str) -> str:
    """``syev`` is ``dsyev`` for real doubles, ``zheev`` for complex."""
    if char.isupper():
        name = COMPLEX_NAMES.get(name[:2], name[:2]) + name[2:]
    return PREFIXES[char] + name


@cached()
def wrapped(name: str, char: str) -> Callable[..., Any]:
    """SciPy's wrapper of a routine: quick to call, but holds the lock."""
    wrapper: Callable[..., Any] = getattr(
        scipy.linalg.lapack, _full_name(name, char)
    )
    return wrapper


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
def _from_scipy(name: str) -> Callable[..., None]:
    """A routine that SciPy publishes."""
    capsule = cython_lapack.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_address = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_address(capsule, get_name(capsule)))


def _scipy_integer() -> IntegerType:
    """The type of the integers in SciPy's LAPACK."""
    major, minor, patch = ((ctypes.c_int32 * 2)(-1, -1) for _ in range(3))
    _from_scipy("ilaver")(major, minor, patch)
    return ctypes.c_int32 if major[1] == -1 else ctypes.c_int64


@cached()
def routine(name: str, char: str) -> tuple[Callable[..., None], IntegerType]:
    """A routine and the type of its integers: NumPy's copy, else SciPy's."""
    name = _full_name(name, char)
    # The wheels' OpenBLAS marks its names so; the 64 is its integers' width.
    function = getattr(symbols_of(NUMPY_MODULE), f"scipy_{name}_64_", None)
    if function is None:
        return _from_scipy(name), _scipy_integer()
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
def integer(value: int, c_type: IntegerType) -> object:
    """A reference to an integer that LAPACK will only read."""
    return ctypes.byref(c_type(checked_size(value)))


_address_of: Callable[..., object] = (ctypes.c_char * 0).from_buffer


def call(name: str, char: str, **arguments: bytes | int | Matrix) -> int:
    """Run a routine, and return its `info`.

    The arguments come in LAPACK's order, and matrices lie column by column.
    """
    function, c_type = routine(name, char)
    references: list[object] = []
    for x in arguments.values():
        if isinstance(x, int):
            references.append(integer(x, c_type))
        else:
            references.append(x if isinstance(x, bytes) else _address_of(x.T))
    info = c_type()
    function(*references, ctypes.byref(info))
    if info.value < 0:
        refused = list(arguments)[-info.value - 1]
        raise RuntimeError(f"LAPACK's {name} refused its argument {refused}")
    return info.value


def scratch(
    name: str, char: str, needed: int, extra: int = 0
) -> dict[str, Any]:
    """A workspace and its length, with as much of `extra` as LAPACK counts."""
    size = min(checked_size(needed) + extra, LARGEST_INDEX)
    return {name: np.empty(size, char), "l" + name: size}


# %% [markdown]
# ## One wrapper for each routine
#
# Nothing else in tenet sees a leading dimension or a workspace. Each wrapper
# takes and returns ordinary matrices, and names the arguments as LAPACK's
# manual does.
#
# For the SVD and for Hermitian eigenproblems LAPACK has two methods. *QR
# iteration* is the one for small blocks, and it is the safe one. One of these
# routines needs watching. For complex matrices of more than 16 rows, SciPy's
# `syev` wakes the threads of its own OpenBLAS, though the job is far too short
# for `run_each` to suspect it.

# %% tags=["export"] module="tenet.backends.numpy.lapack"
"""LAPACK's routines, as functions of finite matrices.

A matrix in Fortran's order, such as the transpose of ours, is the quickest.
"""

from numpy.linalg import LinAlgError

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


# %% [markdown]
# *Divide and conquer* is the faster above some 30 rows, but once in many
# millions of calls it fails to converge. Some failures even come with a clean
# status, as NaN or as vectors that are not quite orthogonal. So we try the
# result on one vector, and fall back on QR iteration.


# %% tags=["export"]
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


# %% tags=["export"]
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


# %%
rng = np.random.default_rng(0)
a = rng.normal(size=(40, 40)) + 1j * rng.normal(size=(40, 40))
for driver in gesvd, gesdd:
    u, s, vh = driver(a[:30])
    print(f"{driver.__name__}: error {abs(u * s @ vh - a[:30]).max():.0e}")
    assert np.allclose(u * s @ vh, a[:30])
for driver in syev, syevd:
    w, v = driver(a + a.conj().T)
    assert np.allclose(v * w @ v.conj().T, a + a.conj().T)

# %% [markdown]
# ## Reflectors
#
# `geqrf` is the [Householder QR](../1_matrices/02_householder.py) that we
# know. It leaves $R$ in the upper triangle and the reflectors below it, with
# one number `tau` for each. `orgqr` multiplies the reflectors out to as many
# columns of $Q$ as we ask for.

# %% tags=["export"]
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


# %% [markdown]
# The last five are the stages of an SVD, which the [next chapter](03_svd.py)
# calls one by one. Two of them apply reflectors to a matrix, without ever
# forming $Q$.


# %% tags=["export"]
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


# %% [markdown]
# The other two take a real *bidiagonal* matrix, which has `d` on its diagonal
# and `e` just above.


# %% tags=["export"]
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


# %%
_, d, e, _, _ = gebrd(a)
assert np.allclose(bdsqr(d, e), np.linalg.svdvals(a))
assert np.allclose(bdsdc(d, e)[1], np.linalg.svdvals(a))

# %% [markdown]
# ## QR and eigh of one block
#
# With the wrappers in place, these two are a few lines each.

# %% tags=["export"] module="tenet.backends.numpy.qr"
"""The QR decomposition of one NumPy matrix."""

QR_COST = 7  # in matrix products of the same size


@cached(most=256)
def _upper_triangle(rows: int, cols: int, char: str) -> Matrix:
    """Ones on and above the diagonal."""
    return np.asfortranarray(np.triu(np.ones((rows, cols), char)))


def qr(a: Matrix, complete: bool = False) -> tuple[Matrix, Matrix]:
    """``a = q @ r``; with `complete`, `q` gains columns until square."""
    (m, n), char = a.shape, a.dtype.char
    k = m if m < n else n
    if not k:
        return np.eye(m, m if complete else 0, dtype=char), a[:0]
    packed, tau = geqrf(a)
    top = packed[:k] if k < m else packed
    if a.size <= SMALL_QR:  # where `triu` would take longer than the QR
        r = top * _upper_triangle(k, n, char)
    else:
        r = np.triu(top)
    return orgqr(packed, tau, m if complete else k), r


# %% tags=["export"] module="tenet.backends.numpy.eigh"
"""The eigendecomposition of one Hermitian NumPy matrix."""

EIGH_COST = 28  # in matrix products of the same size


def eigh(a: Matrix, vectors: bool = True) -> tuple[Matrix, Matrix]:
    """``a = v @ diag(w) @ v†``, with `w` ascending."""
    return syev(a, vectors) if len(a) <= 30 else syevd(a, vectors)


# %%
for shape in (5, 3), (3, 5), (100, 60):
    a = rng.normal(size=shape)
    q, r = qr(a)
    assert np.allclose(q @ r, a) and np.array_equal(r, np.triu(r))
    q, _ = qr(a, complete=True)
    assert np.allclose(q.T @ q, np.eye(len(a)))
    assert np.allclose(q[:, len(r) :].T @ a, 0)  # the rest is a null space
    assert np.allclose(eigh(a.T @ a)[0], np.linalg.eigvalsh(a.T @ a))
