# Exported from notebooks/2_blocks/04_packing.py
"""Matrices laid end to end in one flat buffer."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import accumulate, starmap
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenet.cache import lazy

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


def ragged(counts: Indices) -> tuple[Indices, Indices]:
    """All pairs ``(i, j)`` with ``j < counts[i]``, as two arrays."""
    outer = np.arange(len(counts)).repeat(counts)
    starts = np.add.accumulate(counts) - counts
    return outer, np.arange(len(outer)) - starts[outer]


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
