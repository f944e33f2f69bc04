# Exported from notebooks/4_tensors/06_convert.py
"""The plan that expands blocks into a dense array."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tenet import limits
from tenet.blocks.packing import Indices, Matrix
from tenet.blocks.plans import Boxes, Plan, SparseMap
from tenet.cache import cached, cached_arrays
from tenet.structure.layout import Structure, boxes_of, pairs_of
from tenet.structure.tables import distinct
from tenet.structure.trees import Forest
from tenet.symmetry.protocol import Sector


def _isometry_of(forest: Forest, index: int) -> Matrix:
    """One tree as an array: an axis per leg, then the coupled sector."""
    provider, tree = forest.provider, forest.trees[index]
    x, total = np.ones(1), provider.unit
    for leg, b in enumerate(tree.uncoupled):
        c = forest.names[forest.lines[index, leg]]
        vertex = provider.clebsch_gordan(total, b, c)
        vertex = vertex[..., forest.vertices[index, leg]]
        if forest.legs[leg][1]:
            cup = provider.clebsch_gordan(provider.dual(b), b, provider.unit)
            vertex = math.sqrt(len(cup)) * cup[:, :, 0, 0].conj() @ vertex
        x, total = np.tensordot(x, vertex, 1), c
    return x


def _nonzeros(
    forest: Forest, c: Sector
) -> tuple[Indices, Indices, scipy.sparse.csr_array]:
    """The trees that end in `c`, as one sparse matrix.

    Returns each row's tree (counted within `c`) and its state on each leg.
    """
    place = forest.coupled.position[c]
    states, rows = [], []
    for tree in range(forest.counts[place]):
        x = _isometry_of(forest, forest.starts[place] + tree)
        used = np.abs(x).max(axis=-1) > 1e-15
        states.append(np.argwhere(used))
        rows.append(scipy.sparse.csr_array(x[used]))
    trees = np.arange(len(states)).repeat([len(each) for each in states])
    return trees, np.concatenate(states), scipy.sparse.vstack(rows)


class Expansion(NamedTuple):
    """Blocks mixed into dense boxes, and each box's sectors and states."""

    mixing: SparseMap
    choices: Indices
    states: Indices


@cached_arrays()
def _expansion_of(rows: Forest, cols: Forest) -> Expansion:
    """What the expansion takes from the sectors alone."""
    pairs = pairs_of(rows, cols)
    blocks = np.arange(len(pairs.sector))
    if rows.provider.abelian or not blocks.size:
        mixing = SparseMap(blocks, blocks)
        return Expansion(mixing, pairs.choices, 0 * pairs.choices)
    links = []
    for first in np.flatnonzero(np.diff(pairs.sector, prepend=-1)):
        c = rows.trees[pairs.row[first]].coupled
        (f, above, x), (g, below, y) = _nonzeros(rows, c), _nonzeros(cols, c)
        product = (x @ y.conj().T).tocoo()
        i, j = product.coords
        width = cols.counts[cols.coupled.position[c]]
        states = np.hstack([above[i], below[j]])
        links.append((first + f[i] * width + g[j], states, product.data))
    sources, states, weights = map(np.concatenate, zip(*links))
    boxes, targets = distinct(np.hstack([pairs.choices[sources], states]))
    mixing = SparseMap(sources, targets, weights)
    return Expansion(mixing, *np.hsplit(boxes, 2))


@cached(most=256)
def dense_shape(structure: Structure) -> tuple[int, ...]:
    """The shape of the dense array; raise if there can be none."""
    provider = structure.provider
    provider.clebsch_gordan(*[provider.unit] * 3)  # anyons are refused here
    shape = tuple(int(leg.space.dim) for leg in structure.legs)
    limits.check_limit(math.prod(shape), "MAX_ENTRIES", "dense entries")
    return shape


@cached_arrays()
def dense_plan(structure: Structure, backwards: bool) -> Plan:
    """From the buffer to the flat dense array, or the adjoint of that."""
    shape = dense_shape(structure)
    mixing, choices, states = _expansion_of(
        structure.rows.forest, structure.cols.forest
    )
    offsets = np.zeros(len(choices), np.intp)
    dims, strides = np.empty_like(choices), np.empty_like(choices)
    for column, axis in enumerate(structure.out_axes + structure.in_axes):
        space, step = structure.legs[axis].space, math.prod(shape[axis + 1 :])
        m, d = np.array([space.degeneracies, space.labels.qdims], np.intp)
        chosen = choices[:, column]
        starts = np.cumsum(m * d) - m * d
        offsets += step * (starts[chosen] + states[:, column])
        dims[:, column], strides[:, column] = m[chosen], step * d[chosen]
    dense = Boxes(math.prod(shape), offsets, dims, strides)
    if backwards:
        links = mixing.targets, mixing.sources, mixing.weights.conj()
        return Plan(dense, boxes_of(structure), SparseMap(*links))
    return Plan(boxes_of(structure), dense, mixing)
