# Exported from notebooks/2_blocks/05_plans.py
"""Linear maps that copy and mix strided boxes between flat buffers."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tenet import limits
from tenet.blocks.packing import DType, Indices, Matrix, ragged
from tenet.cache import lazy


class Boxes(NamedTuple):
    """Boxes in a buffer of `size` entries, one per row of each table."""

    size: int
    offsets: Indices
    dims: Indices
    strides: Indices

    def views(self, flat: Matrix) -> list[Matrix]:
        """The boxes, as views of a contiguous buffer."""
        dtype, step = flat.dtype, flat.itemsize
        tables = self.dims, self.offsets * step, self.strides * step
        return [
            np.ndarray(dims, dtype, flat, offset, strides)
            for dims, offset, strides in zip(*(t.tolist() for t in tables))
        ]

    def on_axes(self, axes: Sequence[int]) -> Boxes:
        """The boxes with these axes; any others must have length 1."""
        dims, strides = self.dims.take(axes, 1), self.strides.take(axes, 1)
        return Boxes(self.size, self.offsets, dims, strides)

    @property
    def volumes(self) -> Indices:
        """The number of entries in each box."""
        volumes: Indices = np.multiply.reduce(self.dims, 1)
        return volumes


class SparseMap:
    """``target[targets[i]] += weights[i] * source[sources[i]]``."""

    def __init__(
        self, sources: Indices, targets: Indices, weights: Matrix | None = None
    ) -> None:
        """Without `weights`, every link has the weight 1."""
        self.sources, self.targets = sources, targets
        self.weighted = weights is not None and bool((weights != 1).any())
        self.nbytes = 6 * sources.nbytes
        if weights is not None:
            is_real = weights.dtype.kind != "c" or not weights.imag.any()
            self.weights = weights.real if is_real else weights

    @lazy
    def weights(self) -> Matrix:
        """The weight of each link."""
        return np.ones(len(self.sources))

    @lazy
    def one_to_one(self) -> bool:
        """Whether no two links share a source or a target."""
        ends = self.sources, self.targets
        return all(np.bincount(x).max(initial=0) <= 1 for x in ends)

    @lazy
    def transposed(self) -> SparseMap:
        """The same links, from the targets to the sources."""
        weights = self.weights if self.weighted else None
        return SparseMap(self.targets, self.sources, weights)

    def as_scipy(self) -> scipy.sparse.csr_array:
        """The matrix, with a row for each target."""
        ends = self.targets, self.sources
        return scipy.sparse.csr_array((self.weights, ends))

    def result_type(self, dtype: DType) -> DType:
        """The data keep their precision, but may become complex."""
        if self.weighted and self.weights.dtype.kind == "c":
            return np.promote_types(dtype, np.complex64)
        return dtype


def copying(count: int) -> SparseMap:
    """The identity matrix of that order."""
    return SparseMap(np.arange(count), np.arange(count))


SMALL_BOX = 64  # entries; boxes this small get a table, however many they are
LARGE_BOX = 2500  # entries that a table moves while Python loops once
LARGEST_TABLE = 2**22


class Plan:
    """A mixing between two sets of boxes."""

    def __init__(
        self, source: Boxes, target: Boxes, mixing: SparseMap
    ) -> None:
        """Linked boxes must have the same shape."""
        self.source, self.target, self.mixing = source, target, mixing
        self.boxes = max(len(source.offsets), len(target.offsets))
        self.entries = int(np.add.reduce(source.volumes[mixing.sources]))
        most = max(LARGEST_TABLE, SMALL_BOX * self.boxes)
        self.keeps_table = self.entries <= min(LARGE_BOX * self.boxes, most)
        self.nbytes = mixing.nbytes + 4 * source.dims.nbytes
        self.nbytes += 24 * self.entries * self.keeps_table
        self.repeated = False  # a backend may note that it has seen this plan

    @property
    def is_permutation(self) -> bool:
        """Whether each entry of the target comes from one of the source."""
        return self.mixing.one_to_one and self.entries == self.target.size

    @lazy
    def table(self) -> SparseMap:
        """`make_table`, remembered."""
        return self.make_table()

    def make_table(self) -> SparseMap:
        """The links between entries; a permutation's are in target order."""
        limits.check_limit(3 * self.entries, "MAX_ENTRIES", "table entries")
        source, target, mixing = self.source, self.target, self.mixing
        here = source.offsets[mixing.sources]
        there = target.offsets[mixing.targets]
        link = np.arange(len(here))
        widest = np.maximum.reduce(source.dims, 0, initial=1).tolist()
        for axis, width in enumerate(widest):
            if width > 1:
                dims = source.dims[:, axis][mixing.sources]
                here_strides = source.strides[:, axis][mixing.sources]
                there_strides = target.strides[:, axis][mixing.targets]
                outer, index = ragged(dims[link])
                link = link[outer]
                here = here[outer] + index * here_strides[link]
                there = there[outer] + index * there_strides[link]
        if self.is_permutation:
            order, in_order = np.empty_like(there), np.arange(target.size)
            order[there] = in_order
            here, there, link = here[order], in_order, link[order]
        weights = mixing.weights[link] if mixing.weighted else None
        return SparseMap(here, there, weights)


def _stored_whole(boxes: Boxes, offsets: Indices) -> Boxes:
    """Boxes of the same shapes, each without gaps from its new offset."""
    strides = boxes.volumes[:, None] // boxes.dims.cumprod(1)
    return Boxes(boxes.size, offsets, boxes.dims, strides)


def _ranks_of(volumes: Indices) -> Indices:
    """The place of each box in order of volume."""
    ranks: Indices = np.empty(len(volumes), "int32")
    ranks[volumes.argsort(kind="stable")] = np.arange(len(volumes))
    return ranks


class RowPlan(Plan):
    """A square mixing of flat boxes that lie end to end, sorted by volume."""

    def __init__(self, rows: Boxes, mixing: SparseMap) -> None:
        """`parts` has each volume's span of the buffer, and its matrix."""
        super().__init__(rows, rows, mixing)
        self.keeps_table, self.nbytes = False, 2 * mixing.nbytes
        matrix, bounds = mixing.as_scipy(), np.append(rows.offsets, rows.size)
        cuts = np.flatnonzero(np.diff(rows.volumes, prepend=0, append=0))
        self.parts = [
            (slice(bounds[i], bounds[j]), matrix[i:j, i:j])
            for i, j in pairwise(cuts)
        ]


def chain(
    source: Boxes, target: Boxes, factors: Sequence[SparseMap]
) -> list[Plan]:
    """The plans that apply invertible `factors`, one after another."""
    volumes = source.volumes
    ascending = np.sort(volumes)[:, None]
    offsets = ascending.cumsum() - ascending[:, 0]
    rows = Boxes(source.size, offsets, ascending, np.ones_like(ascending))
    copy, before = copying(len(volumes)), _ranks_of(volumes)
    plans = [Plan(source, _stored_whole(source, offsets[before]), copy)]
    for factor in factors:
        volumes[factor.targets] = volumes[factor.sources]
        after = _ranks_of(volumes)
        links = before[factor.sources], after[factor.targets]
        plans.append(RowPlan(rows, SparseMap(*links, factor.weights)))
        before = after
    return [*plans, Plan(_stored_whole(target, offsets[before]), target, copy)]
