# Exported from notebooks/8_edges/01_storage.py
"""Label the rows and columns of a tensor's matrices by their trees."""

from __future__ import annotations

import math

import numpy as np

from tenet.blocks.packing import Indices, Matrix, ragged
from tenet.storage.archive import require
from tenet.structure.layout import Fused, Structure, positions
from tenet.structure.spaces import SectorList
from tenet.symmetry.protocol import Sector


def _trees_in(side: Fused, labels: SectorList) -> tuple[Indices, Indices]:
    """The trees that end in the given sectors: which sector, which tree."""
    forest = side.forest
    places = positions(labels, forest.coupled)
    sector, index = ragged(forest.counts[places])
    return sector, forest.starts[places][sector] + index


def tree_table(side: Fused, labels: SectorList) -> tuple[list[Sector], Matrix]:
    """The sorted lines, and the table with axes tree, leg, column."""
    forest, (_, trees) = side.forest, _trees_in(side, labels)
    totals = forest.lines[trees]
    used = np.flatnonzero(np.bincount(totals.ravel())).tolist()
    used.sort(key=forest.names.__getitem__)
    number = np.zeros(len(forest.names), np.intp)
    number[used] = range(len(used))
    columns = forest.choices[trees], number[totals], forest.vertices[trees]
    table = np.stack(columns, axis=-1)
    small = np.min_scalar_type(table.max(initial=0))
    return [forest.names[x] for x in used], table.astype(small)


def find_trees(
    side: Fused,
    labels: SectorList,
    sectors: list[list[Sector]],
    lines: list[Sector],
    table: Matrix,
) -> Indices:
    """For each tree of a file, its position in `tree_table`.

    `sectors` has those of each leg, in the order of the file.
    """
    our_lines, ours = tree_table(side, labels)
    fault = "its fusion trees are not those of its legs"
    require(table.shape == ours.shape and table.dtype.kind == "u", fault)
    require(sorted(lines) == our_lines, fault)
    theirs = table.astype(np.intp)
    for leg, (space, _) in enumerate(side.factors):
        places = [space.labels.position[c] for c in sectors[leg]]
        theirs[:, leg, 0] = np.take(places, theirs[:, leg, 0])
    number = {line: i for i, line in enumerate(our_lines)}
    theirs[..., 1] = np.take([number[x] for x in lines], theirs[..., 1])
    if np.array_equal(theirs, ours):
        return np.arange(len(ours))
    index = {tree.tobytes(): i for i, tree in enumerate(ours.astype(np.intp))}
    found = [index.get(tree.tobytes(), -1) for tree in theirs]
    require(sorted(found) == list(range(len(ours))), fault)
    return np.array(found)


def _rows_by_sector(
    side: Fused, labels: SectorList, found: Indices
) -> dict[int, Indices]:
    """For each sector in the file's order, where each of our rows is."""
    sector, trees = (column[found] for column in _trees_in(side, labels))
    which, offset = ragged(side.dims[trees].prod(axis=1))
    rows, sector = side.places[0][trees][which] + offset, sector[which]
    starts = np.flatnonzero(np.diff(sector, prepend=-1))
    require(len(starts) == len(labels.sectors), "a sector's trees are apart")
    parts = map(np.argsort, np.split(rows, starts[1:]))
    return dict(zip(sector[starts].tolist(), parts))


def rearrange(
    structure: Structure, found: list[Indices], data: Matrix, diagonal: bool
) -> Matrix:
    """A file's data in our order, given its trees on the two sides."""
    if all(np.array_equal(trees, np.sort(trees)) for trees in found):
        return data
    rows = _rows_by_sector(structure.rows, structure.labels, found[0])
    cols = _rows_by_sector(structure.cols, structure.labels, found[1])
    require(list(rows) == list(cols), "its two sides differ in sector order")
    parts, start = {}, 0
    for c in rows:
        orders = (rows[c],) if diagonal else (rows[c], cols[c])
        shape = tuple(map(len, orders))
        end = start + math.prod(shape)
        parts[c] = data[start:end].reshape(shape)[np.ix_(*orders)]
        start = end
    return np.concatenate([parts[c] for c in sorted(parts)], axis=None)
