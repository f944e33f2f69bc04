# %% [markdown]
# # Many matrices in one buffer
#
# How should we hold a block-diagonal matrix? A list of arrays is the
# obvious answer, but then adding two of them is a Python loop, and with
# thirty blocks of a few entries each the loop is all that we pay for.
#
# We lay the blocks end to end in one flat array instead, each row by row.
# Adding, scaling and taking a norm are then single NumPy calls, JAX sees
# one leaf, and a block is still available as a view. The record of the
# shapes is a *packing*.

# %% tags=["export", "hide-input"] module="tenet.blocks.packing"
"""Matrices laid end to end in one flat buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, starmap
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenet.cache import lazy

# %% tags=["export"]
Array: TypeAlias = Any  # NumPy's or JAX's
Matrix: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]
DType: TypeAlias = np.dtype[Any]


class Packing:
    """Where each matrix lies in the buffer.

    No matrices at all are held as one 0 x 0 matrix, so that a kernel
    always runs and says what type its empty results have.

    Attributes
    ----------
    shapes : tuple of (int, int)
    bounds : list of int
        Where each matrix starts, and where the last one ends.
    size : int
        The length of the buffer.
    """

    def __init__(self, shapes: Iterable[tuple[int, int]]) -> None:
        self.shapes = tuple(shapes) or ((0, 0),)
        self.bounds = [0, *accumulate(starmap(mul, self.shapes))]
        self.size, self._hash = self.bounds[-1], hash(self.shapes)

    @lazy
    def parts(self) -> list[tuple[slice, tuple[int, int]]]:
        """The span and the shape of each matrix."""
        return list(zip(map(slice, self.bounds, self.bounds[1:]), self.shapes))

    @lazy
    def work(self) -> int:
        """The sum of ``m * n * min(m, n)``: the cost of a factorization."""
        return sum([m * n * (m if m < n else n) for m, n in self.shapes])

    def split(self, flat: Array) -> list[Array]:
        """The matrices, as views of the buffer."""
        return [flat[span].reshape(shape) for span, shape in self.parts]

    def costs(self) -> list[int]:
        """The relative times of factorizing each; small ones run slower."""
        return [
            1 + m * n * (100 + (m if m < n else n)) for m, n in self.shapes
        ]

    @lazy
    def diagonal(self) -> Indices:
        """The positions of all diagonal entries."""
        return np.concatenate(
            [
                span.start + np.arange(min(shape)) * (shape[1] + 1)
                for span, shape in self.parts
            ]
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packing) and self.shapes == other.shapes


def promoted(a: Array, b: Array) -> tuple[Array, Array]:
    """Two operands in their common type, for JAX may refuse to mix types."""
    if type(a) is type(b) is np.ndarray and a.dtype == b.dtype:
        return a, b
    dtype = np.result_type(*(getattr(x, "dtype", x) for x in (a, b)))
    a, b = (
        x if getattr(x, "dtype", dtype) == dtype else x.astype(dtype)
        for x in (a, b)
    )
    return a, b


def join(matrices: Sequence[Matrix]) -> Matrix:
    """Lay matrices of one type end to end: the inverse of `Packing.split`."""
    # For small matrices this is three times as quick as `np.concatenate`.
    parts = b"".join(map(np.ndarray.tobytes, matrices))
    return np.frombuffer(parts, matrices[0].dtype)


# %%
packing = Packing([(2, 2), (1, 3), (3, 0)])
flat = np.arange(7.0)
a, b, empty = packing.split(flat)
assert a.tolist() == [[0, 1], [2, 3]] and b.tolist() == [[4, 5, 6]]
assert np.shares_memory(a, flat) and packing.diagonal.tolist() == [0, 3, 4]
assert np.array_equal(join([a, b, empty]), flat)

# %% [markdown]
# The third matrix has three rows and no entries. Such matrices take no
# room, so they can be added to a packing without touching the buffer. We
# will use that for null spaces.
#
# ## Ragged loops without Python
#
# One idiom recurs throughout the book: *for each $i$, for each $j$ below
# `counts[i]`*. Written as two index arrays, the double loop becomes a
# handful of vectorised calls.


# %% tags=["export"]
def ragged(counts: Indices) -> tuple[Indices, Indices]:
    """All pairs ``(i, j)`` with ``j < counts[i]``, as two arrays."""
    outer = np.arange(len(counts)).repeat(counts)
    starts = np.add.accumulate(counts) - counts
    return outer, np.arange(len(outer)) - starts[outer]


# %%
outer, inner = ragged(np.array([2, 0, 3]))
assert outer.tolist() == [0, 0, 2, 2, 2] and inner.tolist() == [0, 1, 0, 1, 2]

# %% [markdown]
# In the same spirit we can multiply every block by a diagonal matrix, from
# either side, by repeating its values along the buffer.


# %% tags=["export"]
def scale_rows(flat: Matrix, packing: Packing, values: Matrix) -> Array:
    """``diag(values) @ a``, with one value for every row of every block."""
    rows, cols = np.array(packing.shapes).T
    return flat * values.repeat(cols.repeat(rows))


def scale_columns(flat: Matrix, packing: Packing, values: Matrix) -> Array:
    """``a @ diag(values)``, with one value for every column."""
    if packing.size < 200 * len(packing.shapes):
        start, data = 0, values.tobytes()
        steps = [(m, n * values.itemsize) for m, n in packing.shapes]
        tiles = [data[start : (start := start + n)] * m for m, n in steps]
        return flat * np.frombuffer(b"".join(tiles), values.dtype)
    result = np.empty(flat.size, np.result_type(flat, values))
    start = 0
    for a, out in zip(packing.split(flat), packing.split(result)):
        np.multiply(a, values[start : (start := start + a.shape[1])], out)
    return result


# %%
scaled = scale_columns(flat, packing, np.array([1, 10, 1, 0, -1]))
assert scaled.tolist() == [0, 10, 2, 30, 4, 0, -6]
scaled = scale_rows(flat, packing, np.array([1, 10, -1, 7, 7, 7]))
assert scaled.tolist() == [0, 1, 20, 30, -4, -5, -6]

# %% [markdown]
# ## A norm over the whole range
#
# The entries of an unnormalised partition function easily reach
# $10^{200}$. Their norm is a perfectly good double, but their squares are
# not:

# %%
huge = np.array([3e200, 4e200])
with np.errstate(over="ignore"):
    assert np.linalg.norm(huge) == np.inf
assert np.linalg.norm(1 / huge) == 0

# %% [markdown]
# The cure is to divide by the largest entry first. That costs two more
# passes, so we try the plain sum of squares and rescale only when it lands
# near either end of the range. The same sum is the cheapest test for NaN
# and infinity, since either one poisons it.

# %% tags=["export"] module="tenet.dense.magnitude"
"""Sizes of arrays, without overflow or underflow."""

import math

from tenet.dense.scaling import exponent_of, rescaled

# BLAS wakes its threads for a longer dot product. They then spin for
# milliseconds, on the cores that the next factorization needs.
SHORT = 10_000
PIECE = 4096


def dot(a: Matrix, b: Matrix) -> Any:
    """``vdot(a, b)``, with an error that does not grow with the length.

    One running total would soon be too large to feel the next term. So BLAS
    sums short pieces, and we add those up in double precision.
    """
    if a.size < SHORT:
        return np.vdot(a, b)
    whole = a.size - a.size % PIECE
    with np.errstate(all="ignore"):
        sums = np.vecdot(*(x[:whole].reshape(-1, PIECE) for x in (a, b)))
        total = sums.sum(dtype=np.promote_types(sums.dtype, float))
        return (total + np.vdot(a[whole:], b[whole:])).astype(sums.dtype)


def sum_of_squares(flat: Matrix) -> Any:
    """The squared norm of a contiguous vector; it may overflow."""
    if flat.size < SHORT:
        return np.vdot(flat, flat).real
    parts = flat.view(flat.real.dtype)
    return dot(parts, parts)


def all_finite(flat: Matrix) -> bool:
    """Whether a contiguous vector is free of NaN and infinity."""
    return math.isfinite(sum_of_squares(flat)) or bool(np.isfinite(flat).all())


def vector_norm(flat: Matrix) -> Any:
    """The 2-norm of a contiguous vector, at any scale."""
    squares = sum_of_squares(flat)
    low, high = (1e-25, 1e35) if squares.itemsize == 4 else (1e-280, 1e300)
    if low < squares < high or not (exponent := exponent_of(flat)):
        return np.sqrt(squares)
    squares = sum_of_squares(rescaled(flat, -exponent))
    return np.ldexp(np.sqrt(squares), exponent)


# %%
assert np.isclose(vector_norm(huge), 5e200)
assert np.isclose(vector_norm(np.float32([3e-25, 4e-25])) * 1e25, 5)
assert np.isclose(vector_norm(np.full(20_000, 3 + 4j)), 5 * 20_000**0.5)
assert all_finite(huge) and not all_finite(np.array([1, np.nan]))
