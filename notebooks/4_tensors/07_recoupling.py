# %% [markdown]
# # Bending and braiding trees
#
# To split a tensor across a different cut, we must rewrite it in the trees
# of that cut. For a dense array this is a mere transposition. Here it is a
# change of basis, and this chapter finds its matrix from $F$ and $R$ alone.
# It is the heart of the library.
#
# ## The ring
#
# Walk once around a tensor: along the `OUT` legs from left to right, and
# back along the `IN` legs from right to left. This order is its **ring**.
#
# ```text
#      0   1   2                 0   1   2   4   3
#     ┌┴───┴───┴┐                │   │   │   │   │
#     │    T    │       →     1 ─┴───┴───┴───┴───┴─ 1
#     └──┬───┬──┘                  x₁  x₂  c   x₄
#        3   4
# ```
#
# Bend the `IN` legs up, and a pair of trees becomes one *path*. It starts at
# the unit, follows the first tree to the coupled sector $c$, and runs
# backwards through the second tree to the unit again. Every leg move is
# three steps on such paths: bend the legs out, reorder the ring, and bend
# some back in. Each elementary step changes the path in one place only.
#
# A path is a row of integers, `line, sector, vertex, line, sector, vertex,
# ..., line`, where a sector is the one that flows *out* along its leg. The
# part of a path that one step reads and rewrites is a *stretch*.

# %% tags=["export", "hide-input"] module="tenet.structure.recoupling"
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

# %% tags=["export"]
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


# %% [markdown]
# ## Three elementary steps
#
# **Bend.** Turning the leg $b$ of a vertex $a\,b\to c$ to the other side
# gives the vertex $c\,\bar b\to a$. The lines of the path stay as they are,
# and the coefficient is
#
# $$\sqrt{d_b}\;F[a,b,\bar b,a,c,1],$$
#
# times the Frobenius-Schur phase if the leg was dual. A leg that comes from
# the domain sits in an adjoint tree, so it takes the conjugate.


# %% tags=["export"]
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


# %% [markdown]
# **Swap.** $R$ can only exchange two legs that share a vertex. So we recouple
# with $F$ until they do, exchange them, and recouple back: $F R F^\dagger$.
#
# ```text
#      a   b            a   b          b   a            b   a
#      │   │     F       \ /     R      \ /     F†      │   │
#   x ─┴───┴─ z  →        f      →       f      →    x ─┴───┴─ z
#        y            x ──┴── z      x ──┴── z            y′
# ```


# %% tags=["export"]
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


# %% [markdown]
# **Rotate.** A ring has no true beginning, so its first leg can become its
# last without crossing anything. We keep that leg $a$ on the far left and
# *slide* its vertex down the path, one $F$ move per leg, until it meets the
# fusion $\bar a$ of all the others. Turning this last vertex over costs a
# Frobenius-Schur phase.


# %% tags=["export"]
def _slide(symmetry: Symmetry, *stretch: Sector | int) -> Outcomes:
    """From ((a x → y) b → z) to (a (x b → y′) → z)."""
    x, a, _, _, b, _, z = stretch
    return _exchange(f_matrix(symmetry, a, x, b, z), *stretch)


def _turn_over(symmetry: Symmetry, *stretch: Sector | int) -> Outcomes:
    """Turn the last vertex over, which only costs a phase."""
    yield stretch, frobenius_schur(symmetry, stretch[1])


# %% [markdown]
# ## Applying a step to every path
#
# A rank-8 tensor has tens of thousands of paths but only a few hundred
# different stretches. The rules above run once per distinct stretch, and
# each step becomes one sparse matrix.


# %% tags=["export"]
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


# %% [markdown]
# Each path then takes every outcome of its stretch. Two of the new paths are
# the same if they agree outside the window and have the same outcome in it.


# %% tags=["export"]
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


# %% [markdown]
# We multiply the steps together, so that the data are moved only once. But a
# step has two or three links for each path, while a product of many steps
# links each path to hundreds. For ten legs that would be a gigabyte. So when
# the product grows too full, we set it aside as a *factor* and start another.
# Each factor costs a pass over the data, so a tensor with large blocks does
# better with the `whole` product, and can afford it.

# %% tags=["export"]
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


# %% [markdown]
# ## The whole move
#
# A move is given by the new `ring`, as positions in the old one, and by
# `levels`: of two legs that cross, the one with the lower level passes over.
# Without levels the new ring must be a rotation of the old. Sorting by
# neighbour swaps crosses each pair at most once.


# %% tags=["export"]
def _swaps(ring: Order) -> Iterator[tuple[int, int, int]]:
    """Neighbour swaps that reach `ring`: the position and the two legs."""
    now = sorted(ring)
    for goal, leg in enumerate(ring):
        for at in reversed(range(goal, now.index(leg))):
            yield at, now[at], leg
            now[at], now[at + 1] = leg, now[at]


# %% [markdown]
# Now the three stages: bend legs out, reorder the ring, and bend legs back.


# %% tags=["export"]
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


# %% [markdown]
# For charges all of this collapses. The sectors on the legs fix the path and
# $F = 1$, so each block goes to one block, with a minus sign for every two
# odd legs that cross.


# %% tags=["export"]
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


# %% [markdown]
# Either way, a move depends on the sectors alone, and is remembered.


# %% tags=["export"]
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


# %% [markdown]
# Take four spins one half in a singlet. There are two paths, through spin 0
# or spin 1. Swapping the first two legs gives them a sign each, and swapping
# the middle two mixes them.

# %%
from tenet.structure.spaces import sector_list
from tenet.structure.trees import forest_of
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector, fZ2


def as_matrix(factors: list[SparseMap]) -> Matrix:
    """A small move, which has just one factor, as a dense matrix."""
    (mixing,) = factors
    return mixing.as_scipy().toarray()


def all_out(symmetry: Symmetry, labels: list, legs: int) -> Forests:
    leg = sector_list(symmetry, tuple(map(symmetry.coerce, labels))), False
    return forest_of(symmetry, (leg,) * legs), forest_of(symmetry, ())


spins, levels = all_out(SU2, [SU2Sector(1)], 4), (0, 1, 2, 3)
first = as_matrix(recouple(spins, spins, (1, 0, 2, 3), levels))
middle = as_matrix(recouple(spins, spins, (0, 2, 1, 3), levels))
assert np.allclose(first, [[-1, 0], [0, 1]])
assert np.allclose(middle, np.array([[1, 3**0.5], [3**0.5, -1]]) / 2)

# %% [markdown]
# Rotation and swapping share no rule, which gives a good check: for spins,
# carrying the first leg round the back must equal carrying it across the
# others. And the shortcut for charges must agree with the general route.

# %%
around = as_matrix(recouple(spins, spins, (1, 2, 3, 0), None))
across = as_matrix(recouple(spins, spins, (1, 2, 3, 0), levels))
assert np.allclose(around, across)

fermions = all_out(fZ2 * U1, [(0, 0), (1, -1), (1, 1)], 4)
move = fermions, fermions, (2, 0, 3, 1), levels
assert np.allclose(
    as_matrix(_recouple_charges(*move)), as_matrix(_recouple_paths(*move))
)

# %% [markdown]
# A move never changes which sectors sit on the legs. Its matrix therefore
# falls into small blocks, one for each such choice. Here is a shuffle of five
# legs that each carry spin 0 and spin 1.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

five, ring = all_out(SU2, [SU2Sector(0), SU2Sector(2)], 5), (2, 4, 1, 3, 0)
matrix = as_matrix(recouple(five, five, ring, (0, 1, 2, 3, 4)))
assert np.allclose(matrix @ matrix.T, np.eye(len(matrix)))
choices = _in_ring_order(*five)
rows, cols = np.lexsort(choices.T), np.lexsort(choices[:, ring].T)
fig, ax = plt.subplots(figsize=(4, 4), layout="constrained")
ax.imshow(matrix[rows][:, cols], cmap="RdBu", vmin=-1, vmax=1)
ax.set(xlabel="old paths", ylabel="new paths")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Rotate five Fibonacci anyons by one place, five times. What do you get?

# %% tags=["hide-cell"]
anyons = all_out(Fibonacci, ["tau"], 5)
step = as_matrix(recouple(anyons, anyons, (1, 2, 3, 4, 0), None))
assert np.allclose(np.linalg.matrix_power(step, 5), np.eye(3))

# %% [markdown]
# 2. For anyons, going round the back and going across differ. By what?

# %% tags=["hide-cell"]
from tenet.symmetry import twist_of

# By one full twist of the leg that moved.
across = as_matrix(recouple(anyons, anyons, (1, 2, 3, 4, 0), (0, 1, 2, 3, 4)))
assert np.allclose(step, across * twist_of(Fibonacci, Fibonacci.coerce("tau")))
