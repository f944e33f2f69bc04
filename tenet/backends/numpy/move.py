# Exported from notebooks/6_numpy/07_move.py
"""Apply a plan to a NumPy buffer."""

from __future__ import annotations

import numpy as np
import scipy.sparse

from tenet.backends.numpy.threads import run_each
from tenet.blocks.packing import Matrix
from tenet.blocks.plans import LARGE_BOX, Plan, RowPlan, SparseMap
from tenet.cache import cached_arrays

COPY_COST = 40  # of one entry, in multiply-adds


def _move_by_table(flat: Matrix, plan: Plan) -> Matrix:
    """Look up every entry."""
    table, dtype = plan.table, plan.mixing.result_type(flat.dtype)
    moved = flat.astype(dtype, copy=False).take(table.sources)
    if table.weighted:
        np.multiply(moved, table.weights, out=moved, dtype=dtype)
    if plan.is_permutation:
        return moved
    result = np.zeros(plan.target.size, dtype)
    if plan.mixing.one_to_one:
        result[table.targets] = moved
    else:
        np.add.at(result, table.targets, moved)
    return result


@cached_arrays()
def _groups_of(mixing: SparseMap) -> list[tuple[list[int], list[int], Matrix]]:
    """Sources, targets and the matrix between them, for each group."""
    if mixing.one_to_one:
        lists = [x[:, None].tolist() for x in (mixing.sources, mixing.targets)]
        return list(zip(lists[0], lists[1], mixing.weights[:, None, None]))
    ends = mixing.sources, mixing.targets + mixing.sources.max() + 1
    size = ends[1].max() + 1
    graph = scipy.sparse.csr_array((np.ones(len(ends[0])), ends), (size, size))
    _, labels = scipy.sparse.csgraph.connected_components(graph, False)
    order = labels[mixing.sources].argsort()
    cuts = np.flatnonzero(np.diff(labels[mixing.sources[order]])) + 1
    groups = []
    for links in np.split(order, cuts):
        sources, cols = np.unique(mixing.sources[links], return_inverse=True)
        targets, rows = np.unique(mixing.targets[links], return_inverse=True)
        matrix = np.zeros((len(targets), len(sources)), mixing.weights.dtype)
        matrix[rows, cols] = mixing.weights[links]
        groups.append((sources.tolist(), targets.tolist(), matrix))
    return groups


def _move_by_views(flat: Matrix, plan: Plan) -> Matrix:
    """Copy or mix whole boxes."""
    target, dtype = plan.target, plan.mixing.result_type(flat.dtype)
    covered = target.volumes[np.unique(plan.mixing.targets)].sum()
    result = (np.zeros if covered < target.size else np.empty)(
        target.size, dtype
    )
    here, there = plan.source.views(flat), target.views(result)

    def mix(sources: list[int], targets: list[int], matrix: Matrix) -> None:
        """Fill the target boxes of one group."""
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

    def costs() -> list[int]:
        """The entries that each group writes."""
        return [len(y) * here[x[0]].size for x, y, _ in groups]

    if groups := _groups_of(plan.mixing):
        # Threads would spend their time waiting for each other on small boxes.
        work = COPY_COST * plan.entries * (plan.entries > 50_000 * plan.boxes)
        run_each(mix, list(zip(*groups)), work, costs)
    return result


def _move_by_rows(flat: Matrix, plan: RowPlan) -> Matrix:
    """One sparse product for each volume."""
    result = np.empty(flat.size, plan.mixing.result_type(flat.dtype))
    for span, matrix in plan.parts:
        rows = flat[span].reshape(matrix.shape[0], -1)
        result[span] = (matrix @ rows).ravel()
    return result


def move(flat: Matrix, plan: Plan) -> Matrix:
    """See `Backend.move`."""
    if isinstance(plan, RowPlan):
        return _move_by_rows(flat, plan)
    tiny = plan.entries <= LARGE_BOX // 10 * plan.boxes
    if plan.keeps_table and (tiny or plan.repeated):
        return _move_by_table(flat, plan)
    mixing = plan.mixing
    plan.repeated = mixing.one_to_one and mixing.weights.dtype.kind != "c"
    return _move_by_views(flat, plan)
