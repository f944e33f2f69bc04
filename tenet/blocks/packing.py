# Exported from notebooks/2_blocks/04_packing.py
"""Matrices laid end to end in one flat buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate, starmap
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenet.cache import lazy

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


def ragged(counts: Indices) -> tuple[Indices, Indices]:
    """All pairs ``(i, j)`` with ``j < counts[i]``, as two arrays."""
    outer = np.arange(len(counts)).repeat(counts)
    starts = np.add.accumulate(counts) - counts
    return outer, np.arange(len(outer)) - starts[outer]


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
