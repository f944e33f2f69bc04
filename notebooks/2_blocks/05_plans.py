# %% [markdown]
# # Plans for moving entries
#
# Transposing a tensor, converting it to a dense array and embedding it in
# a larger one look like different jobs. To the buffer they are all the
# same: take *boxes* of entries from here, multiply or mix them, and put
# them there. This chapter only describes such a job. Each
# [backend](07_protocol.py) has its own way of doing it.
#
# ## Where the entries are
#
# A box is what NumPy calls a strided view. Its entry $(i_0, i_1, \dots)$
# lies at $\text{offset} + \sum_k i_k\,\text{stride}_k$. Transposing a box
# is then nothing but giving it other strides at the destination.

# %% tags=["export", "hide-input"] module="tenet.blocks.plans"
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


# %% tags=["export"]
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


# %% [markdown]
# ## What goes where
#
# That is a sparse matrix, which we keep as a list of *links*. Each link adds a
# multiple of one source to one target. If the sources and targets are boxes,
# we call the matrix a *mixing*. It does not depend on how large the boxes are,
# so one mixing serves many tensors.


# %% tags=["export"]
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


# %% [markdown]
# ## Both together
#
# A **plan** is a mixing, with the boxes of its source and of its target. It
# can also spell itself out as a *table*: a sparse matrix again, but between
# single entries. The table grows one axis at a time. Every position found so
# far is repeated along the next axis, and advanced by that axis's stride.
#
# A table is quick to apply, and takes three times the memory of the data. So a
# plan keeps one only if its boxes are small.

# %% tags=["export"]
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


# %% [markdown]
# As a check, take two 2 x 3 matrices $A$ and $B$ to $(A + B)^T$ and
# $(A - B)^T$. The target boxes have the same dimensions as the sources, and
# transposed strides. The mixing has 4 links, and the table 24.

# %%
dims, offsets = np.array([[2, 3], [2, 3]]), np.array([0, 6])
plan = Plan(
    Boxes(12, offsets, dims, strides=np.array([[3, 1], [3, 1]])),
    Boxes(12, offsets, dims, strides=np.array([[1, 2], [1, 2]])),
    SparseMap(*np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, -1]])),
)
print(plan.table.as_scipy().toarray())

flat = np.arange(12.0)
a, b = flat.reshape(2, 2, 3)
expected = np.concatenate([(a + b).T, (a - b).T], axis=None)
assert np.array_equal(plan.table.as_scipy() @ flat, expected)

# %% [markdown]
# ## Long chains
#
# A very large mixing is best kept as a product of sparse factors, as the
# Fourier transform is. Between two factors we may lay the boxes out as we
# please. So we store each box whole, and sort them by volume. The boxes of one
# volume are then the rows of an ordinary matrix, and a factor is a sparse
# matrix times a dense one.
#
# A chain starts with a plan that sorts the boxes, and ends with one that puts
# them in their places. Linked boxes have the same shape, so the volumes pass
# from each factor to the next along its links.


# %% tags=["export"]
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


# %% [markdown]
# Our mixing twice over is twice the identity. As a chain, then, it only
# doubles and transposes the two matrices.

# %%
moved = flat
for stage in chain(plan.source, plan.target, [plan.mixing] * 2):
    moved = stage.table.as_scipy() @ moved
assert np.array_equal(moved, 2 * np.concatenate([a.T, b.T], axis=None))
