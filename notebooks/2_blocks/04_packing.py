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

from collections.abc import Iterable
from itertools import accumulate, starmap
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenet.cache import lazy

# %% tags=["export"]
Array: TypeAlias = Any  # of any backend
Matrix: TypeAlias = NDArray[Any]  # NumPy's, with any number of axes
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
        """Lay out matrices of these shapes."""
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

    def split(self, flat: Matrix) -> list[Matrix]:
        """The matrices, as views of a NumPy buffer."""
        return [flat[span].reshape(shape) for span, shape in self.parts]

    def costs(self) -> list[int]:
        """The relative times of factorizing each; small ones run slower."""
        return [
            1 + m * n * (100 + (m if m < n else n)) for m, n in self.shapes
        ]

    @lazy
    def diagonal(self) -> Indices:
        """The positions of all diagonal entries."""
        steps = [(x.start, min(m, n), n + 1) for x, (m, n) in self.parts]
        return np.concatenate([at + np.arange(k) * by for at, k, by in steps])

    def __hash__(self) -> int:
        """The hash of the shapes."""
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Whether the shapes are the same."""
        return isinstance(other, Packing) and self.shapes == other.shapes


# %%
packing = Packing([(2, 2), (1, 3), (3, 0)])
flat = np.arange(7.0)
a, b, empty = packing.split(flat)
assert a.tolist() == [[0, 1], [2, 3]] and b.tolist() == [[4, 5, 6]]
assert np.shares_memory(a, flat) and packing.diagonal.tolist() == [0, 3, 4]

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
# either side. It is a product entry by entry, once we have spread the diagonal
# along the buffer.


# %% tags=["export"]
def spread(values: Matrix, packing: Packing, axis: int) -> Matrix:
    """For each entry, the value of its row (axis 0) or of its column (1)."""
    rows, cols = np.array(packing.shapes).T
    widths = cols.repeat(rows)  # of every row of every block
    if axis == 0:
        return values.repeat(widths)
    first_value = (cols.cumsum() - cols).repeat(rows)
    first_entry = widths.cumsum() - widths
    shifts = (first_value - first_entry).repeat(widths)
    by_column: Matrix = values[np.arange(packing.size) + shifts]
    return by_column


# %%
by_row = spread(np.array([1, 10, -1, 7, 7, 7]), packing, axis=0)
by_column = spread(np.array([1, 10, 1, 0, -1]), packing, axis=1)
print(by_row, by_column)
assert by_row.tolist() == [1, 1, 10, 10, -1, -1, -1]
assert by_column.tolist() == [1, 10, 1, 10, 1, 0, -1]
