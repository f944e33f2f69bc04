# %% [markdown]
# # QR in C, for small machines
#
# A sensor bolted to a bridge has a processor with a few hundred kilobytes of
# memory, hardware for `float` but not for `double`, and nobody nearby to
# restart it. What must change before the two algorithms can run there?
#
# The mathematics stays. But the code may not allocate memory, must use a
# small stack of known size, and must answer bad input with an error code. The
# result is the folder `tenet/tiny/c`: copy it into a firmware project and
# compile `tiny_decomp.c`. This chapter reads its important parts, and then
# calls it from Python.
#
# ## The interface
#
# ```{literalinclude} /../tenet/tiny/c/tiny_decomp.h
# :language: c
# :start-at: /* In every QR below
# :end-before: "#ifdef __cplusplus"
# ```
#
# The caller lends all the memory. Here is a whole program, which the test
# suite compiles and runs:
#
# ```{literalinclude} /../tests/tiny/example.c
# :language: c
# ```
#
# Every check comes before the first write, so after an error the outputs are
# as they were.
#
# | Code | Value | Cause |
# |---|---|---|
# | `TINY_OK` | 0 | |
# | `TINY_ERR_MATH_INVALID_LENGTH` | 0x70001 | bad size, short workspace |
# | `TINY_ERR_MATH_INVALID_PARAM` | 0x70002 | NaN or infinity |
# | `TINY_ERR_MATH_NULL_POINTER` | 0x70007 | a missing buffer |
# | `TINY_ERR_DECOMP_SINGULAR` | 0x70101 | dependent columns in a fit |
# | `TINY_ERR_DECOMP_OVERFLOW` | 0x70102 | a result beyond `float` |
#
# Firmware may define `tiny_error_t` and the first four codes itself. If they
# are macros it need only include its own header first; otherwise it names that
# header in the macro `TINY_ERROR_HEADER`.
#
# ## Eight columns at once
#
# Both algorithms spend their time on one pair of steps: take the dot product
# of a vector $x$ with many columns, then add a multiple of $x$ to each,
#
# $$ w^T = x^T A, \qquad A \leftarrow A + x\,(\tau w)^T. $$
#
# The textbook does this a column at a time. Each addition then waits for the
# one before, and in a row-major matrix each entry is far from the last. But
# eight *neighbouring* columns, a **strip**, have their entries side by side in
# every row, and a desktop processor multiplies eight floats in one
# instruction. So the loops run down a strip, and carry eight sums in one
# value of type `vec`. Below, `splat` copies a float into every lane of a
# `vec`, and `mad(a, b, c)` is $ab + c$.
#
# ```{literalinclude} /../tenet/tiny/c/tiny_strips.h
# :language: c
# :start-at: /* The dot product of x
# :end-before: /* add_outer with x
# ```
#
# The kernels are written once and compiled up to three times: with eight
# lanes for AVX2, with four for any x86-64 or 64-bit ARM, and with one, where
# `vec` is `float` and the code is plain C99. The processor is asked at run
# time which it can use. A microcontroller gets only the last.
#
# Why does `dots` stop every `RUN` = 64 rows? A running float32 sum rounds
# each new term to the precision of the total so far, and over a long record
# those errors pile up.

# %%
import numpy as np

terms = np.full(2**20, 0.1, np.float32)
exact = terms.sum(dtype=np.float64)
running = np.cumsum(terms)[-1]
assert abs(running / exact - 1) > 1e-3

# %% [markdown]
# Four of the seven digits are gone. `add_to` recovers exactly what each
# addition rounds away and keeps it in a second float, and calling it once per
# run costs almost nothing.
#
# ```{literalinclude} /../tenet/tiny/c/tiny_strips.h
# :language: c
# :start-at: /* A sum together
# :end-before: /* The dot product of x
# ```
#
# ## Gram-Schmidt without a workspace
#
# $Q$ overwrites $A$. As soon as a column is finished, `project_forward`
# removes it from all the later ones, a strip at a time; that is the first
# pass. `purify` is the second, and borrows a row of $R$ that is not yet in
# use.
#
# ```{literalinclude} /../tenet/tiny/c/tiny_mgs.h
# :language: c
# :start-at: ENTRY void mgs(
# :end-before: /* The Frobenius norm
# ```
#
# ## Householder by panels
#
# Here there is a workspace, so a strip is copied into a packed *panel* that
# stays in the cache while every earlier reflector passes over it. The update
# for one reflector and the dot products for the next share one trip down the
# rows.
#
# ```{literalinclude} /../tenet/tiny/c/tiny_hqr.h
# :language: c
# :start-at: /* Apply reflectors j
# :end-before: /* Make reflector j
# ```
#
# ## What it costs on a Cortex-M4F
#
# `make test-mcu` builds the C tests for a Cortex-M4F and runs them in an
# emulator. It finds the peak stack by filling the free stack with a pattern
# before each call and looking for the deepest word that changed. It needs the
# Debian packages `gcc-arm-none-eabi`, `libnewlib-arm-none-eabi` and
# `qemu-system-arm`.
#
# ```{include} /data/mcu.md
# ```
#
# On that processor, the workspace for either Householder QR is
# $4\,(mn + m + 2n) + 3$ bytes.
#
# ## Calling it from Python
#
# Installing tenet compiles the same sources into a shared library, and
# `ctypes` can call that directly. It is loaded on first use, so on a machine
# without a compiler the rest of tenet still works.
#
# The library can be missing for a second reason. Python looks for packages in
# the current folder first, so in a clone it finds the bare sources, even after
# `pip install .` has built the library elsewhere. We do not borrow that one,
# since the sources may have changed since, but we say what happened.

# %% tags=["export", "hide-input"] module="tenet.tiny.library"
"""Load the C kernels, hand them arrays, and raise their errors."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tenet.cache import cached
from tenet.dense.householder import columns_of_q

# %% tags=["export"]
Floats = NDArray[np.float32]


def _why_no_library() -> str:
    """The reason that the C library is missing, and the remedy."""
    here = Path(str(sys.modules["tenet"].__file__)).parents[1]
    for folder in map(Path, sys.path):
        built = any(folder.glob("tenet/tiny/c/kernels.*"))
        if built and folder.resolve() != here.resolve():
            return (
                f"Python imported tenet from the sources in {here}, which "
                f"hide the installed copy in {folder}. Start Python in "
                "another folder, or install with `pip install -e .`"
            )
    if (here / "pyproject.toml").exists():
        return (
            f"it has not been built for this Python in {here}. Run "
            "`pip install -e .` there, with a C compiler installed."
        )
    return (
        "no working C compiler was found when tenet was installed. Install "
        "one and reinstall tenet, or use tenet.dense.mgs and tenet.dense.hqr."
    )


@cached()
def library() -> ctypes.CDLL:
    """The shared library that was built when tenet was installed."""
    spec = find_spec("tenet.tiny.c.kernels")
    if spec is None or spec.origin is None:
        raise RuntimeError(
            f"tenet.tiny needs its C library, but {_why_no_library()}"
        )
    return ctypes.CDLL(spec.origin)


# %% [markdown]
# A small QR takes less time than most NumPy calls, so the binding has to be
# frugal. Whatever depends only on the shape is worked out once and
# [cached](../2_blocks/02_cache.py), and
# the loop over a stack of matrices is in C too (`tenet/tiny/batch.c`).


# %% tags=["export"]
class _Batch(NamedTuple):
    """What the C loops need to know about a stack of matrices."""

    header: bytes  # the struct `batch` of batch.c
    workspace: Callable[[], object]  # allocates the bytes


@cached(most=256)
def batch_of(shape: tuple[int, ...], option: int, kernel: str) -> _Batch:
    """Check a shape, and ask a kernel how much workspace it needs."""
    m, n = shape[-2:]
    if m < n:
        raise ValueError(
            f"the matrix is {m} x {n}, but tenet.tiny needs at least as many "
            "rows as columns"
        )
    if m * max(n, option) >= 2**31:  # ctypes would wrap m or n silently
        raise ValueError(
            f"a {m} x {max(n, option)} matrix is too large: tenet.tiny "
            "indexes with 32 bits"
        )
    workspace_size = library()[f"tiny_{kernel}_f32_workspace_size"]
    workspace_size.restype = ctypes.c_size_t
    sizes = (m, n, option) if kernel == "lstsq" else (m, n)
    size = workspace_size(*sizes)
    count = math.prod(shape[:-2]) if n else 0
    header = struct.pack("NNiii0N", count, size, m, n, option)
    return _Batch(header, ctypes.c_char * size)


# %% [markdown]
# C takes each array by its address, and answers with a status code.

# %% tags=["export"]
# The cheapest way to give ctypes the address of a writable array.
pointer: Callable[..., object] = (ctypes.c_char * 0).from_buffer


def check(status: int) -> None:
    """Turn a C error code into an exception."""
    if status == 0x70101:
        raise np.linalg.LinAlgError(
            "the columns of a are linearly dependent, to float32's precision"
        )
    if status:
        causes = {
            0x70001: "the problem is too large to index with 32 bits",
            0x70002: "the input contains NaN or infinity",
            0x70102: "a column's norm or the solution overflows float32",
        }
        raise ValueError(causes.get(status, f"C error {status:#x}"))


# %% [markdown]
# C wants packed float32 rows. Rounding other real input to that is what the
# caller asked for, but three conversions would change the problem itself:
# dropping an imaginary part, turning $10^{60}$ into infinity, and turning a
# column of size $10^{-60}$ into zeros. Those are refused.


# %% tags=["export"] module="tenet.tiny.arrays"
"""Convert input to the arrays that C expects, or refuse it."""


def as_float32(a: ArrayLike, name: str) -> Floats:
    """Matrices as a packed, writable float32 array, which may be `a`."""
    a = np.asarray(a)
    if a.ndim < 2:
        raise ValueError(
            f"{name} must be a matrix or a stack of them, not shape {a.shape}"
        )
    if a.dtype == np.float32:
        return a if a.flags.carray else a.copy()
    if a.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {a.dtype}")
    try:
        with np.errstate(over="raise", under="raise"):
            return a.astype(np.float32, order="C")
    except FloatingPointError:
        pass
    # An entry may underflow if it is negligible within its column.
    with np.errstate(over="ignore", under="ignore"):
        rounded = a.astype(np.float32, order="C")
    sizes = np.abs(a).max(axis=-2)
    vanishing = (sizes > 0) & (sizes < np.finfo(np.float32).tiny)
    if vanishing.any() or (np.isinf(rounded) & np.isfinite(a)).any():
        raise ValueError(
            f"{name} has values outside float32's range, 1.2e-38 to 3.4e38; "
            "rescale it first"
        )
    return rounded


# %% [markdown]
# Each public function now converts, allocates and calls.


# %% tags=["export"] module="tenet.tiny.qr"
"""QR decompositions by the float32 C kernels."""


def mgs(a: ArrayLike, reorthogonalize: bool = True) -> tuple[Floats, Floats]:
    """Factor ``a = q @ r`` by modified Gram-Schmidt, in float32.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n. It is not modified.
    reorthogonalize : bool
        Make a second pass. Without it, `q` loses orthogonality in
        proportion to the condition number of `a`.

    Returns
    -------
    q : ndarray, shape (..., m, n)
        Orthonormal columns, even where those of `a` are dependent.
    r : ndarray, shape (..., n, n)
        Upper triangular, with a non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is complex or not numeric.
    ValueError
        If `a` is wide, not finite, or outside float32's range.

    Examples
    --------
    >>> q, r = tenet.tiny.mgs([[3], [4]])
    >>> q.T, r
    (array([[0.6, 0.8]], dtype=float32), array([[5.]], dtype=float32))
    """
    q = as_float32(a, "a").copy()
    *stack, _, n = q.shape
    batch = batch_of(q.shape, bool(reorthogonalize), "mgs")
    r = np.empty((*stack, n, n), np.float32)
    check(library().tiny_batch_mgs(batch.header, pointer(q), pointer(r)))
    return q, r


# %% [markdown]
# Householder needs a workspace as well, and can give the complete $Q$.


# %% tags=["export"]
def hqr(
    a: ArrayLike, mode: Literal["complete", "reduced"] = "complete"
) -> tuple[Floats, Floats]:
    """Factor ``a = q @ r`` by Householder reflections, in float32.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n. It is not modified.
    mode : {"complete", "reduced"}
        Whether `q` has k = m columns, or only k = n.

    Returns
    -------
    q : ndarray, shape (..., m, k)
        Orthonormal columns, whatever the condition of `a`.
    r : ndarray, shape (..., k, n)
        Upper triangular, with a non-negative diagonal.

    Raises
    ------
    TypeError, ValueError
        As `mgs` does, and for an unknown `mode`.

    Examples
    --------
    >>> q, r = tenet.tiny.hqr([[3], [4]])
    >>> q.shape, r.T
    ((2, 2), array([[5., 0.]], dtype=float32))
    """
    a = as_float32(a, "a")
    *stack, m, n = a.shape
    k = columns_of_q(mode, m, n)
    header, workspace = batch_of(a.shape, k, "hqr_thin")
    q = np.empty((*stack, m, k), np.float32)
    r = np.empty((*stack, k, n), np.float32)
    if n == 0:
        q[...] = np.eye(m, k)
    arrays = pointer(a), pointer(q), pointer(r)
    check(library().tiny_batch_hqr(header, *arrays, workspace()))
    return q, r


# %% [markdown]
# The last function measures how far a $Q$ is from orthonormal.


# %% tags=["export"]
def orthogonality(q: ArrayLike) -> np.float32 | Floats:
    """The Frobenius norm of ``q.T @ q - I``, computed in float32.

    Parameters
    ----------
    q : array_like, shape (..., m, n)
        Real and finite, with m >= n.

    Returns
    -------
    float32, or ndarray of shape (...)
        Near 0 for orthonormal columns; infinite if its square overflows.

    Raises
    ------
    TypeError, ValueError
        As `mgs` does.

    Examples
    --------
    >>> float(tenet.tiny.orthogonality([[1, 0], [0, 2]]))
    3.0
    """
    q = as_float32(q, "q")
    header = batch_of(q.shape, 0, "mgs").header
    losses = np.zeros(q.shape[:-2], np.float32)
    library().tiny_batch_orthogonality(header, pointer(q), pointer(losses))
    if np.isinf(losses).any() and not np.isfinite(q).all():
        raise ValueError("q contains NaN or infinity")
    return losses[()]


# %% [markdown]
# A QR with a positive diagonal is unique, so C and NumPy must agree, and not
# merely up to signs.

# %%
from tenet import dense

rng = np.random.default_rng(0)
a = rng.standard_normal((50, 12))
expected_q, expected_r = dense.hqr(a)
for q, r in mgs(a), hqr(a, mode="reduced"):
    assert np.allclose(q, expected_q, atol=2e-6)
    assert np.allclose(r, expected_r, atol=1e-5)
    assert orthogonality(q) < 2e-6

# %% [markdown]
# ## Trying to break it
#
# The square of $3 \times 10^{25}$ is infinite in float32, and that of
# $3 \times 10^{-25}$ is zero. The next two matrices leave nothing to
# normalise in one column. The last is the long record that spoiled the
# running sum.

# %%
for factor in mgs, lambda a: hqr(a, mode="reduced"):
    for scale in 1e25, 1e-25:
        q, r = factor([[3 * scale], [4 * scale]])
        assert np.allclose(q.T, [0.6, 0.8]) and np.isclose(r / scale, 5)

    for a in [[0, 3], [0, 4]], [[1, 1], [2, 2], [3, 3]]:
        q, r = factor(a)
        assert orthogonality(q) < 1e-6 and np.allclose(q @ r, a)

    q, r = factor(terms[:, None])
    assert abs(r.item() / (0.1 * 2**10) - 1) < 1e-6

# %% [markdown]
# What cannot be answered is refused, with the reason.

# %%
for bad in [[np.nan]], [[1j]], [[1e60]], [[3e38], [3e38]], [[1, 2]]:
    try:
        mgs(bad)
    except (TypeError, ValueError) as error:
        print(f"{type(error).__name__}: {error}")
    else:
        raise AssertionError(f"{bad} was accepted")

# %% [markdown]
# ## Exercises
#
# **1.** The functions take stacks. Draw 10,000 random $3 \times 3$ orthogonal
# matrices in one call, as the $Q$ of Gaussian matrices. If every orientation
# is equally likely, each entry has mean 0 and mean square $1/3$. Is it so?

# %% tags=["hide-cell"]
q, _ = hqr(rng.standard_normal((10_000, 3, 3)))
assert orthogonality(q).max() < 3e-6
assert np.allclose(q.mean(axis=0), 0, atol=0.03)
assert np.allclose((q**2).mean(axis=0), 1 / 3, atol=0.02)

# %% [markdown]
# **2.** Write `add_to` in NumPy. Sum `terms` in runs of 64, combine the runs
# with it, and compare with the running sum above.

# %% tags=["hide-cell"]
total = lost = np.float32(0)
for x in terms.reshape(-1, 64).sum(axis=1):
    new = total + x
    part = new - total
    lost += (total - (new - part)) + (x - part)
    total = new
assert abs((total + lost) / exact - 1) < 1e-6
