# Exported from notebooks/4_tensors/07_recoupling.py
"""Changes of basis between fusion trees: bends, swaps and rotations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import TypeAlias

import numpy as np
import scipy.sparse

from tenet.blocks.packing import Indices, Matrix
from tenet.blocks.plans import SparseMap
from tenet.cache import cached, cached_arrays
from tenet.structure.layout import pairs_of
from tenet.structure.tables import (
    Numbering,
    branch,
    distinct,
    find_rows,
    row_codes,
)
from tenet.structure.trees import Forest
from tenet.symmetry.protocol import (
    Recoupling,
    Sector,
    Symmetry,
    f_matrix,
    frobenius_schur,
    multiplicity,
    r_matrix,
)

# A stretch of path in, and its replacements with their coefficients out.
Outcomes: TypeAlias = Iterator[tuple[tuple[Sector | int, ...], complex]]
Rule: TypeAlias = Callable[..., Outcomes]
Forests: TypeAlias = tuple[Forest, Forest]  # of the rows, and of the columns
Order: TypeAlias = tuple[int, ...]  # one number for each leg of the ring


def paths_of(rows: Forest, cols: Forest, number: Numbering) -> Indices:
    """The path of every block, with vertices as its two trees have them."""
    pairs, provider = pairs_of(rows, cols), rows.provider
    size = len(rows.legs) + len(cols.legs)
    shape = len(pairs.row), 3 * size + 1
    paths: Matrix = np.full(shape, number[provider.unit], np.int32)
    sides = (rows, pairs.row, True), (cols, pairs.col, False)
    for forest, trees, outgoing in sides:
        names = np.array([number[x] for x in forest.names])
        for leg, sectors in enumerate(forest.uncoupled):
            at = 3 * (leg if outgoing else size - 1 - leg)
            flows = sectors if outgoing else map(provider.dual, sectors)
            numbers = [number[a] for a in flows]
            paths[:, at + 1] = np.take(numbers, forest.choices[trees, leg])
            paths[:, at + 2] = forest.vertices[trees, leg]
            line = at + 3 if outgoing else at
            paths[:, line] = names[forest.lines[trees, leg]]
    return paths


@cached(most=2**12)
def _bend_matrix(
    symmetry: Symmetry, dual: bool, outwards: bool, *sectors: Sector
) -> Matrix:
    """How the vertices mix when the leg between two lines is bent."""
    c, flow, a = sectors
    b = symmetry.dual(flow)
    symbol = np.asarray(symmetry.f_symbol(a, b, flow, a, c, symmetry.unit))
    size = multiplicity(symmetry, a, b, c)
    matrix: Matrix = math.sqrt(symmetry.qdim(b)) * symbol.reshape(size, size)
    if dual:
        matrix = matrix * frobenius_schur(symmetry, b)
    return matrix.conj() if outwards else np.linalg.inv(matrix.conj())


def _bend(
    symmetry: Symmetry, dual: bool, outwards: bool, *stretch: Sector | int
) -> Outcomes:
    """Bend a leg out of the domain, or back; `dual` is its flag there."""
    c, flow, vertex, a = stretch
    matrix = _bend_matrix(symmetry, dual, outwards, c, flow, a)
    for new, coefficient in enumerate(matrix[vertex].tolist()):
        yield (c, flow, new, a), coefficient


@cached_arrays(most=2**13)
def _swap_matrix(
    symmetry: Symmetry, over: bool, x: Sector, a: Sector, b: Sector, z: Sector
) -> Recoupling:
    """The matrix ``F R F†`` that exchanges `a` and `b` between two lines."""
    before = f_matrix(symmetry, x, a, b, z)
    after = f_matrix(symmetry, x, b, a, z)
    crossing = np.zeros(before.matrix.shape, complex)
    column = {channel: j for j, channel in enumerate(after.cols)}
    for i, (f, vertex, outer) in enumerate(before.cols):
        for new, r in enumerate(r_matrix(symmetry, a, b, f, over)[vertex]):
            crossing[i, column[f, new, outer]] = r
    matrix = before.matrix @ crossing @ after.matrix.conj().T
    matrix = matrix if matrix.imag.any() else matrix.real
    return Recoupling(before.rows, after.rows, matrix)


def _exchange(recoupling: Recoupling, *stretch: Sector | int) -> Outcomes:
    """Put two legs in the other order, with one row of `recoupling`."""
    x, a, first, y, b, second, z = stretch
    row = recoupling.matrix[recoupling.rows.index((y, first, second))]
    for (line, i, j), coefficient in zip(recoupling.cols, row.tolist()):
        if coefficient:
            yield (x, b, i, line, a, j, z), coefficient


def _swap(symmetry: Symmetry, over: bool, *stretch: Sector | int) -> Outcomes:
    """Exchange two neighbours, the first passing over or under."""
    x, a, _, _, b, _, z = stretch
    return _exchange(_swap_matrix(symmetry, over, x, a, b, z), *stretch)


def _slide(symmetry: Symmetry, *stretch: Sector | int) -> Outcomes:
    """From ((a x → y) b → z) to (a (x b → y′) → z)."""
    x, a, _, _, b, _, z = stretch
    return _exchange(f_matrix(symmetry, a, x, b, z), *stretch)


def _turn_over(symmetry: Symmetry, *stretch: Sector | int) -> Outcomes:
    """Turn the last vertex over, which only costs a phase."""
    yield stretch, frobenius_schur(symmetry, stretch[1])


def _outcomes_of(
    rule: Rule, stretches: Indices, number: Numbering
) -> tuple[list[int], Indices, Matrix]:
    """How many outcomes each stretch has; then all, with coefficients."""
    names, counts, outcomes, coefficients = number.names, [], [], []
    for row in stretches.tolist():
        # Every third number is a vertex, and the others stand for sectors.
        stretch = [x if i % 3 == 2 else names[x] for i, x in enumerate(row)]
        found = list(rule(*stretch))
        counts.append(len(found))
        for new, coefficient in found:
            coded = [x if i % 3 == 2 else number[x] for i, x in enumerate(new)]
            outcomes.append(coded)
            coefficients.append(coefficient)
    return counts, np.array(outcomes, stretches.dtype), np.array(coefficients)


def _take_step(
    paths: Indices, window: slice, rule: Rule, number: Numbering
) -> tuple[Indices, scipy.sparse.csc_array]:
    """The paths after `rule` acts on some columns, and the matrix to them."""
    stretches, kinds = distinct(paths[:, window])
    counts, outcomes, coefficients = _outcomes_of(rule, stretches, number)
    old, option = branch(kinds, counts)
    new = kept = old
    if len(old) > len(paths):  # some paths branch, so others must merge
        paths[:, window] = 0
        parts = row_codes(paths)[old], row_codes(outcomes)[option]
        codes = row_codes(np.stack(parts, axis=1))
        _, kept, new = np.unique(codes, return_index=True, return_inverse=True)
        paths = paths[old[kept]]
    paths[:, window] = outcomes[option[kept]]
    # The links come path by path, which is how a CSC matrix stores them.
    starts = old.searchsorted(np.arange(len(paths) + 1))
    links = coefficients[option], new.astype(np.int32), starts.astype(np.int32)
    return paths, scipy.sparse.csc_array(links, (len(paths),) * 2)


# A factor may have this many links, and this many more for each path.
LINKS_PER_FACTOR, LINKS_PER_PATH = 2**17, 3


class Basis:
    """Paths, and the factors that lead to them from the first blocks."""

    def __init__(self, rows: Forest, cols: Forest, whole: bool) -> None:
        """Start from the paths of the blocks, and the identity matrix."""
        self.symmetry, self.number = rows.provider, Numbering()
        self.paths = paths_of(rows, cols, self.number)
        self.factors = [scipy.sparse.eye_array(len(self.paths), format="csc")]
        most_links = LINKS_PER_FACTOR + LINKS_PER_PATH * len(self.paths)
        self.most_links = math.inf if whole else most_links

    def apply(self, rule: Rule, first: int, legs: int, *options: bool) -> None:
        """Apply a rule to `legs` neighbours, from ring position `first`."""
        window = slice(3 * first, 3 * (first + legs) + 1)
        rule = functools.partial(rule, self.symmetry, *options)
        self.paths, step = _take_step(self.paths, window, rule, self.number)
        product = step @ self.factors[-1]
        if product.nnz <= max(self.most_links, self.factors[-1].nnz):
            self.factors[-1] = product
        else:
            self.factors.append(step)


def _swaps(ring: Order) -> Iterator[tuple[int, int, int]]:
    """Neighbour swaps that reach `ring`: the position and the two legs."""
    now = sorted(ring)
    for goal, leg in enumerate(ring):
        for at in reversed(range(goal, now.index(leg))):
            yield at, now[at], leg
            now[at], now[at + 1] = leg, now[at]


def _recouple_paths(
    source: Forests,
    target: Forests,
    ring: Order,
    levels: Order | None,
    whole: bool = False,
) -> list[SparseMap]:
    """A move, step by step, for any symmetry."""
    basis, size = Basis(*source, whole), len(ring)
    # Legs beyond the last one that moves can stay in the domain.
    moved = [at + 1 for at, leg in enumerate(ring) if at != leg]
    reach = max(len(source[0].legs), len(target[0].legs), *moved)
    for at in range(len(source[0].legs), reach):
        basis.apply(_bend, at, 1, source[1].legs[size - 1 - at][1], True)
    if levels is None:
        for _ in range(ring[0]):
            for at in range(size - 1):
                basis.apply(_slide, at, 2)
            basis.apply(_turn_over, size - 1, 1)
    else:
        for at, x, y in _swaps(ring):
            basis.apply(_swap, at, 2, levels[x] < levels[y])
    for at in range(len(target[0].legs), reach):
        basis.apply(_bend, at, 1, target[1].legs[size - 1 - at][1], False)
    blocks = find_rows(basis.paths, paths_of(*target, basis.number))
    *early, last = (factor.tocoo() for factor in basis.factors)
    factors = [SparseMap(x.col, x.row, x.data) for x in early]
    sources, targets = last.col.astype(np.intp), blocks[last.row]
    return [*factors, SparseMap(sources, targets, last.data)]


def _in_ring_order(rows: Forest, cols: Forest) -> Indices:
    """The sector that each block takes on each leg, around the ring."""
    choices, outs = pairs_of(rows, cols).choices, len(rows.legs)
    return np.hstack([choices[:, :outs], choices[:, outs:][:, ::-1]])


def _recouple_charges(
    source: Forests, target: Forests, ring: Order, levels: Order | None
) -> list[SparseMap]:
    """A move for an Abelian symmetry: a permutation with signs."""
    choices = _in_ring_order(*source)
    blocks = find_rows(choices[:, ring], _in_ring_order(*target))
    signs = np.ones(len(blocks))
    if levels is not None:
        legs = source[0].uncoupled + source[1].uncoupled[::-1]
        is_odd = source[0].provider.is_odd
        tables = [np.array([is_odd(a) for a in leg], bool) for leg in legs]
        odd = [table[chosen] for table, chosen in zip(tables, choices.T)]
        for _, x, y in _swaps(ring):
            signs[odd[x] & odd[y]] *= -1
    return [SparseMap(np.arange(len(blocks)), blocks, signs)]


@cached_arrays()
def recouple(
    source: Forests,
    target: Forests,
    ring: Order,
    levels: Order | None,
    whole: bool = False,
) -> list[SparseMap]:
    """How the blocks of one pair of forests mix into those of another."""
    if source[0].provider.abelian or not pairs_of(*source).row.size:
        return _recouple_charges(source, target, ring, levels)
    return _recouple_paths(source, target, ring, levels, whole)
