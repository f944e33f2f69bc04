# %% [markdown]
# # Moving boxes
#
# Transposing a tensor, converting it to a dense array and embedding it in
# a larger one look like different jobs. To the buffer they are all the
# same: take *boxes* of entries from here, multiply or mix them, and put
# them there.
#
# A box is what NumPy calls a strided view. Its entry $(i_0, i_1, \dots)$
# lies at $\text{offset} + \sum_k i_k\,\text{stride}_k$. Transposing a box
# is then nothing but giving it other strides at the destination.

# %% tags=["export", "hide-input"] module="tenet.dense.boxes"
"""Linear maps that copy and mix strided boxes between flat buffers."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np
import scipy.sparse

from tenet import limits
from tenet.cache import lazy
from tenet.dense.packing import Indices, Matrix, ragged
from tenet.dense.threads import run_each


# %% tags=["export"]
class Boxes(NamedTuple):
    """Boxes in a buffer of `size` entries, one per row of each table."""

    size: int
    offsets: Indices
    dims: Indices
    strides: Indices

    def views(self, flat: Matrix) -> list[Matrix]:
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

    @property
    def nbytes(self) -> int:
        return self.offsets.nbytes + 2 * self.dims.nbytes


# %% [markdown]
# ## What goes where
#
# A *mixing* is a sparse matrix between boxes: each link adds a multiple of
# one source box to one target box of the same shape. It does not depend on
# how large the boxes are, so one mixing serves many tensors. Its connected
# components are small dense matrices.


# %% tags=["export"]
class Mixing:
    """``target[targets[i]] += weights[i] * source[sources[i]]``."""

    def __init__(
        self, sources: Indices, targets: Indices, weights: Matrix
    ) -> None:
        if not weights.imag.any():
            weights = weights.real
        self.sources, self.targets, self.weights = sources, targets, weights
        self.unweighted = bool((weights == 1).all())
        self.one_to_one = all(
            np.bincount(ends).max(initial=0) <= 1
            for ends in (sources, targets)
        )
        self.nbytes = 2 * (2 * sources.nbytes + weights.nbytes)

    @lazy
    def groups(self) -> list[tuple[list[int], list[int], Matrix]]:
        """Sources, targets and the matrix between them, by component."""
        if self.one_to_one:
            lists = [x[:, None].tolist() for x in (self.sources, self.targets)]
            return list(zip(lists[0], lists[1], self.weights[:, None, None]))
        shift = self.sources.max() + 1
        ends = self.sources, self.targets + shift
        size = ends[1].max() + 1
        graph = scipy.sparse.csr_array(
            (np.ones(len(ends[0])), ends), (size,) * 2
        )
        _, labels = scipy.sparse.csgraph.connected_components(graph, False)
        order = labels[self.sources].argsort()
        cuts = np.flatnonzero(np.diff(labels[self.sources[order]])) + 1
        groups = []
        for links in np.split(order, cuts):
            sources, cols = np.unique(self.sources[links], return_inverse=True)
            targets, rows = np.unique(self.targets[links], return_inverse=True)
            matrix = np.zeros((len(targets), len(sources)), self.weights.dtype)
            matrix[rows, cols] = self.weights[links]
            groups.append((sources.tolist(), targets.tolist(), matrix))
        return groups

    @lazy
    def reached(self) -> Indices:
        return np.unique(self.targets)

    def as_sparse(self) -> Any:
        """The matrix from the sources to the targets."""
        ends = self.targets, self.sources
        return scipy.sparse.csr_array((self.weights, ends))

    def result_type(self, dtype: np.dtype[Any]) -> np.dtype[Any]:
        """The data keep their precision, but may become complex."""
        if self.weights.dtype.kind == "c":
            return np.promote_types(dtype, np.complex64)
        return dtype


# %% [markdown]
# ## Two ways to carry it out
#
# A loop over boxes costs a couple of microseconds for each, whatever its
# size. A table with the position of every *entry* needs no loop, but it
# costs memory and a few nanoseconds per entry. So small boxes go by table
# and large ones by strided copies.
#
# In between, a table pays only if it is used again, so we build it on the
# second use.
#
# The table grows one axis at a time: every position found so far is
# repeated along the next axis and advanced by that axis's stride.

# %% tags=["export"]
# While Python loops once, a table moves this many entries, or is built for
# a tenth as many.
ENTRIES_PER_LOOP = 2500
LARGEST_TABLE = 2**22
SMALL_BOX = 64  # entries; boxes this small go by table, however many they are
CHUNK = 2**15  # entries that stay in the cache between two passes
COPY_COST = 40  # of one entry, in multiply-adds


class Table(NamedTuple):
    """``out[targets] += weights * flat[sources]``, entry by entry.

    `targets` is None when it is every position in order, and `weights`
    when all are 1.
    """

    sources: Indices
    targets: Indices | None
    weights: Matrix | None


class Plan:
    """A mixing between two sets of boxes, ready to be applied."""

    def __init__(self, source: Boxes, target: Boxes, mixing: Mixing) -> None:
        self.source, self.target, self.mixing = source, target, mixing
        self.entries = int(np.add.reduce(source.volumes[mixing.sources]))
        loops = max(len(source.offsets), len(target.offsets))
        most = max(LARGEST_TABLE, SMALL_BOX * loops)
        self.tabled = self.entries <= min(ENTRIES_PER_LOOP // 10 * loops, most)
        # Only a signed copy gives the very same bits either way.
        self.worth_a_table = self.tabled or (
            mixing.one_to_one
            and mixing.weights.dtype.kind != "c"
            and self.entries <= min(ENTRIES_PER_LOOP * loops, most)
        )
        self.nbytes = source.nbytes + target.nbytes + mixing.nbytes
        self.nbytes += 24 * self.entries if self.worth_a_table else 600 * loops

    def make_table(self) -> Table:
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
        weights = None if mixing.unweighted else mixing.weights[link]
        if not (mixing.one_to_one and self.entries == target.size):
            return Table(here, there, weights)
        order = np.empty_like(there)
        order[there] = np.arange(target.size)
        return Table(
            here[order], None, weights if weights is None else weights[order]
        )

    @lazy
    def table(self) -> Table:
        return self.make_table()


# %% tags=["export"]
def move_by_table(flat: Matrix, plan: Plan) -> Matrix:
    sources, targets, weights = plan.table
    dtype = plan.mixing.result_type(flat.dtype)
    flat, moved = flat.astype(dtype, copy=False), np.empty(len(sources), dtype)

    def gather(start: int) -> None:
        part = slice(start, start + CHUNK)
        flat.take(sources[part], out=moved[part], mode="clip")
        if weights is not None:
            np.multiply(moved[part], weights[part], moved[part], dtype=dtype)

    starts, work = range(0, len(sources), CHUNK), COPY_COST * len(sources)
    run_each(gather, (starts,), work, lambda: [1] * len(starts))
    if targets is None:
        return moved
    result = np.zeros(plan.target.size, dtype)
    if plan.mixing.one_to_one:
        result[targets] = moved
    else:
        np.add.at(result, targets, moved)
    return result


def move_by_views(flat: Matrix, plan: Plan) -> Matrix:
    mixing, target = plan.mixing, plan.target
    covered = target.volumes[mixing.reached].sum() == target.size
    dtype = mixing.result_type(flat.dtype)
    result = (np.empty if covered else np.zeros)(target.size, dtype)
    here, there = plan.source.views(flat), target.views(result)

    def mix(sources: list[int], targets: list[int], matrix: Any) -> None:
        if matrix.size == 1:
            box = there[targets[0]]
            box[...] = here[sources[0]]
            if (weight := matrix.item()) != 1:
                box *= weight
            return
        stack = np.array([here[source] for source in sources], dtype)
        mixed = matrix.astype(dtype).dot(stack.reshape(len(sources), -1))
        for index, row in zip(targets, mixed):
            there[index][...] = row.reshape(stack.shape[1:])

    if mixing.groups:
        # Threads would spend their time waiting for each other on small boxes.
        work = COPY_COST * plan.entries * (plan.entries > 50_000 * len(there))
        jobs = list(zip(*mixing.groups))
        run_each(
            mix,
            jobs,
            work,
            lambda: [len(y) * here[x[0]].size for x, y, _ in mixing.groups],
        )
    return result


# %% [markdown]
# ## A third way, for long chains
#
# A very large mixing is best kept as a product of sparse factors, as the
# Fourier transform is. Between two factors we may lay the boxes out as we
# please. So we store each box whole, and sort them by volume. The boxes of one
# volume are then the rows of an ordinary matrix, and a factor is a sparse
# matrix times a dense one. That needs no table, and no loop over boxes.


# %% tags=["export"]
class RowPlan(Plan):
    """A square mixing of flat boxes that lie end to end, sorted by volume.

    `parts` has, for each volume, its span of the buffer and its matrix.
    """

    def __init__(self, boxes: Boxes, mixing: Mixing) -> None:
        super().__init__(boxes, boxes, mixing)
        self.tabled = self.worth_a_table = False
        self.nbytes = boxes.nbytes + mixing.nbytes
        matrix = mixing.as_sparse()
        cuts = np.flatnonzero(np.diff(boxes.volumes, prepend=0, append=0))
        bounds = np.append(boxes.offsets, boxes.size)
        self.parts = [
            (slice(bounds[i], bounds[j]), matrix[i:j, i:j])
            for i, j in itertools.pairwise(cuts)
        ]


def move_by_rows(flat: Matrix, plan: RowPlan) -> Matrix:
    """Apply a plan as one sparse product for each volume."""
    result = np.empty(flat.size, plan.mixing.result_type(flat.dtype))
    for span, matrix in plan.parts:
        rows = flat[span].reshape(matrix.shape[0], -1)
        result[span] = (matrix @ rows).ravel()
    return result


def move(flat: Matrix, plan: Plan) -> Matrix:
    """Apply a plan to a contiguous buffer."""
    if isinstance(plan, RowPlan):
        return move_by_rows(flat, plan)
    if plan.tabled:
        return move_by_table(flat, plan)
    plan.tabled = plan.worth_a_table
    return move_by_views(flat, plan)


# %% [markdown]
# A chain starts with a plan that sorts the boxes, and ends with one that puts
# them in their places. Linked boxes have the same shape, so the volumes pass
# from each factor to the next along its links.


# %% tags=["export"]
def stored_whole(boxes: Boxes, offsets: Indices) -> Boxes:
    """Boxes of the same shapes, each without gaps from its new offset."""
    strides = boxes.volumes[:, None] // boxes.dims.cumprod(1)
    return Boxes(boxes.size, offsets, boxes.dims, strides)


def ranks_of(volumes: Indices) -> Indices:
    """The place of each box in order of volume."""
    ranks = np.empty(len(volumes), np.int32)
    ranks[volumes.argsort(kind="stable")] = np.arange(len(volumes))
    return cast("Indices", ranks)


def chain(
    source: Boxes, target: Boxes, factors: Sequence[Mixing]
) -> list[Plan]:
    """The plans that apply invertible `factors`, one after another."""
    volumes, each = source.volumes, np.arange(len(source.offsets))
    ascending = np.sort(volumes)[:, None]
    offsets = ascending.cumsum() - ascending[:, 0]
    rows = Boxes(source.size, offsets, ascending, np.ones_like(ascending))
    copy, before = Mixing(each, each, np.ones(len(each))), ranks_of(volumes)
    plans = [Plan(source, stored_whole(source, offsets[before]), copy)]
    for factor in factors:
        volumes[factor.targets] = volumes[factor.sources]
        after = ranks_of(volumes)
        links = before[factor.sources], after[factor.targets]
        plans.append(RowPlan(rows, Mixing(*links, factor.weights)))
        before = after
    return [*plans, Plan(stored_whole(target, offsets[before]), target, copy)]


# %% [markdown]
# As a check, take two 2 x 3 matrices $A$ and $B$ to $(A + B)^T$ and
# $(A - B)^T$. The target boxes have the same dimensions as the sources, and
# transposed strides. Both ways give the same buffer.

# %%
dims, offsets = np.array([[2, 3], [2, 3]]), np.array([0, 6])
plan = Plan(
    Boxes(12, offsets, dims, strides=np.array([[3, 1], [3, 1]])),
    Boxes(12, offsets, dims, strides=np.array([[1, 2], [1, 2]])),
    Mixing(*np.array([[0, 1, 0, 1], [0, 0, 1, 1], [1, 1, 1, -1]])),
)
flat = np.arange(12.0)
a, b = flat.reshape(2, 2, 3)
expected = np.concatenate([(a + b).T, (a - b).T], axis=None)
assert np.array_equal(move_by_table(flat, plan), expected)
assert np.array_equal(move_by_views(flat, plan), expected)

# %% [markdown]
# The same mixing twice over is twice the identity. As a chain, then, it only
# doubles and transposes the two matrices.

# %%
moved = flat
for stage in chain(plan.source, plan.target, [plan.mixing] * 2):
    moved = move(moved, stage)
assert np.array_equal(moved, 2 * np.concatenate([a.T, b.T], axis=None))
