# Exported from notebooks/2_blocks/02_packing.py
"""Matrices laid end to end in one flat buffer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tenet.cache import lazy

Array: TypeAlias = Any  # NumPy's or JAX's
Matrix: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]


class Packing:
    """Where each matrix lies in the buffer.

    No matrices at all are held as one 0 x 0 matrix, so that a kernel
    always runs and says what type its empty results have.

    Attributes
    ----------
    shapes : tuple of (int, int)
    size : int
        The length of the buffer.
    work : int
        The sum of ``m * n * min(m, n)``: the cost of a factorization.
    """

    def __init__(self, shapes: Iterable[tuple[int, int]]) -> None:
        self.shapes = tuple(shapes) or ((0, 0),)
        parts: list[tuple[slice, tuple[int, int]]] = []
        size = work = 0
        for shape in self.shapes:
            rows, cols = shape
            parts.append((slice(size, size := size + rows * cols), shape))
            work += rows * cols * (rows if rows < cols else cols)
        self.parts, self.size, self.work = parts, size, work
        self._hash = hash(self.shapes)

    def split(self, flat: Array) -> list[Array]:
        """The matrices, as views of the buffer."""
        return [flat[span].reshape(shape) for span, shape in self.parts]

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
