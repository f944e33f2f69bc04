# %% [markdown]
# # Fusion trees
#
# Schur's lemma speaks of one space on each side, but a tensor has several
# legs there. So we fuse them, always from left to right. A **fusion tree**
# records one way of doing it: the sector taken from each leg (*uncoupled*),
# the running total after each step (the *inner* lines), and the result
# (*coupled*).
#
# ```text
#    a₀  a₁  a₂  a₃      uncoupled
#     \ /   /   /
#      e₁  /   /
#       \ /   /          inner
#        e₂  /
#         \ /
#          c             coupled
# ```
#
# The trees that end in $c$ are an orthonormal basis of the copies of $c$ in
# the product of the legs. They will label the rows and columns of $B_c$.
#
# ## Trees as a table
#
# Eight legs can have a hundred thousand trees, too many for one Python
# object each. We number the sectors, and keep one row of integers per tree.
# Two helpers do all the work on such tables. The first finds equal rows, by
# reading each row as the digits of one integer.

# %% tags=["export", "hide-input"] module="tenet.structure.tables"
"""Tables of small integers, with one row per basis state."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenet import limits
from tenet.cache import cache_bytes, lazy
from tenet.dense.packing import Indices, ragged
from tenet.structure.spaces import SectorList, sector_list
from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
class Numbering(dict[Sector, int]):
    """Numbers for sectors in order of first sight; `names` inverts it."""

    def __init__(self) -> None:
        self.names: list[Sector] = []

    def __missing__(self, sector: Sector) -> int:
        self[sector] = number = len(self.names)
        self.names.append(sector)
        return number


def row_codes(table: Indices) -> Indices:
    """One integer per row, equal exactly where the rows are."""
    radices = (table.max(axis=0, initial=0) + 1).tolist()
    if math.prod(radices) < 2**62:
        codes: Indices = table @ np.cumprod([1, *radices])[:-1]
        return codes
    half = table.shape[1] // 2
    halves = table[:, :half], table[:, half:]
    return row_codes(np.stack([distinct(part)[1] for part in halves], axis=1))


def distinct(table: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, and which of them each row is."""
    codes = row_codes(table)
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    return table[first], which


def find_rows(rows: Indices, table: Indices) -> Indices:
    """Where in `table` each of `rows` stands; all must be there."""
    codes = row_codes(np.concatenate([table, rows]))
    order = codes[: len(table)].argsort()
    return order[codes[order].searchsorted(codes[len(table) :])]


# %% [markdown]
# The second lets every row *branch*. Python is asked for the options of
# each distinct kind of row, of which there are few, and NumPy repeats them
# for the many rows of that kind.


# %% tags=["export"]
def branch(kinds: Indices, counts: Sequence[int]) -> tuple[Indices, Indices]:
    """Pair each row with every option of its kind.

    Kind k has ``counts[k]`` options, numbered on from the previous kind's.
    """
    sizes = np.array(counts, np.intp)
    limits.check_limit(sizes[kinds].sum(), "MAX_TREES", "fusion trees")
    row, option = ragged(sizes[kinds])
    return row, option + (sizes.cumsum() - sizes)[kinds][row]


# %%
table = np.array([[0, 2], [1, 1], [0, 2]])
rows, kinds = distinct(table)
assert len(rows) == 2 and np.array_equal(rows[kinds], table)
assert np.array_equal(find_rows(table, rows), kinds)
row, option = branch(np.array([1, 0]), counts=[1, 2])
assert row.tolist() == [0, 0, 1] and option.tolist() == [1, 2, 0]

# %% [markdown]
# ## Growing the forest
#
# Start from the unit. At each leg, every tree branches into each sector of
# that leg, each outcome of the fusion, and each *vertex* if the outcome
# occurs more than once. A dual leg contributes the duals of its sectors.

# %% tags=["export"] module="tenet.structure.trees"
"""All fusion trees over a list of legs."""

Branches: TypeAlias = tuple[tuple[SectorList, bool], ...]  # sectors, dual


class FusionTree(NamedTuple):
    """One way to fuse sectors from left to right.

    Attributes
    ----------
    uncoupled : tuple of sectors
        One for each leg; on a dual leg, the dual of the space's sector.
    coupled : sector
    inner : tuple of sectors
        The totals after 2, 3, ..., n - 1 legs.
    vertices : tuple of int
        Which copy each of the n - 1 fusions takes; empty if all take 0.
    """

    uncoupled: tuple[Sector, ...]
    coupled: Sector
    inner: tuple[Sector, ...] = ()
    vertices: tuple[int, ...] = ()


def fusion_steps(
    provider: Symmetry, legs: Sequence[tuple[Sector, ...]], number: Numbering
) -> list[dict[int, list[tuple[int, int, int]]]]:
    """At each leg and for each total so far, every (choice, total, vertex).

    The trees are only counted here, so that too many are refused at once.
    """
    steps, counts = [], Counter([number[provider.unit]])
    for sectors in legs:
        # A product has no more parts than its smaller factor has states.
        totals = [number.names[a] for a in counts]
        dims = [
            np.fromiter(map(provider.qdim, x), float)
            for x in (totals, sectors)
        ]
        limits.check_limit(
            counts.total() * len(sectors), "MAX_TREES", "fusion trees"
        )
        parts = np.minimum.outer(*dims).round().sum(1) @ list(counts.values())
        limits.check_limit(parts, "MAX_TREES", "fusion trees")
        options = {
            a: [
                (choice, number[c], vertex)
                for choice, b in enumerate(sectors)
                for c, count in provider.fuse(number.names[a], b).items()
                for vertex in range(count)
            ]
            for a in sorted(counts)
        }
        before, counts = counts, Counter()
        for a, found in options.items():
            for _, c, _ in found:
                counts[c] += before[a]
        steps.append(options)
    return steps


class Forest:
    """Every tree over some legs, one per row, sorted by coupled sector.

    Attributes
    ----------
    choices, lines, vertices : ndarray
        At each leg: which of its sectors is taken, the running total (an
        index into `names`), and the vertex.
    coupled : SectorList
    starts, counts : ndarray
        The rows of each coupled sector.
    """

    def __init__(self, provider: Symmetry, legs: Branches) -> None:
        self.provider, self.legs = provider, legs
        self.uncoupled = [
            tuple(map(provider.dual, labels.sectors))
            if dual
            else labels.sectors
            for labels, dual in legs
        ]
        number = Numbering()
        self.names = number.names
        table = np.empty((1, 0, 3), np.intp)
        totals = np.array([number[provider.unit]])
        for options in fusion_steps(provider, self.uncoupled, number):
            kinds = np.searchsorted(list(options), totals)
            row, option = branch(kinds, list(map(len, options.values())))
            steps = np.array([*itertools.chain(*options.values())], np.intp)
            steps = steps.reshape(-1, 1, 3)[option]
            table = np.concatenate([table[row], steps], axis=1)
            totals = steps[:, 0, 1]

        reached = sorted(self.names[c] for c in set(totals.tolist()))
        self.coupled = sector_list(provider, tuple(reached))
        place = np.array([self.coupled.position.get(c, 0) for c in self.names])
        table = table[place[totals].argsort(kind="stable")]
        self.choices, self.lines, self.vertices = table.transpose(2, 0, 1)
        self.counts = np.bincount(place[totals])
        self.starts = self.counts.cumsum() - self.counts
        # Indices into the degeneracies of all legs, laid end to end.
        self.slots = (
            self.choices + np.cumsum([0, *map(len, self.uncoupled)])[:-1]
        )
        self.nbytes = 2 * table.nbytes

    @lazy
    def trees(self) -> list[FusionTree]:
        """The rows as objects, for people to read."""
        trees = []
        columns: Any = self.choices, self.lines, self.vertices
        for choices, lines, vertices in zip(*(c.tolist() for c in columns)):
            totals = [self.provider.unit, *(self.names[x] for x in lines)]
            trees.append(
                FusionTree(
                    tuple(leg[i] for leg, i in zip(self.uncoupled, choices)),
                    totals[-1],
                    tuple(totals[2:-1]),
                    tuple(vertices[1:]) if any(vertices) else (),
                )
            )
        return trees


forest_of = cache_bytes(2**26)(Forest)

# %% [markdown]
# Four spins one half: two trees end in spin 0, three in spin 1 and one in
# spin 2. These are the degeneracies that we quoted in the last chapter.

# %%
from tenet.symmetry import SU2, Fibonacci, SU2Sector

half = sector_list(SU2, (SU2Sector(1),))
forest = forest_of(SU2, ((half, False),) * 4)
assert forest.counts.tolist() == [2, 3, 1]
[tree.inner for tree in forest.trees if tree.coupled == SU2Sector(0)]

# %% [markdown]
# A tree is also a *path*: plot the running total against the number of
# legs fused. This picture returns when we move legs about.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

six = forest_of(SU2, ((half, False),) * 6)
spin = np.array([c.two_j / 2 for c in six.names])
fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
for lines in six.lines:
    ax.plot(range(7), [0, *spin[lines]], "o-", color="lightgray", zorder=0)
for k, lines in enumerate(six.lines[: six.counts[0]]):
    ax.plot(range(7), np.r_[0, spin[lines]] + 0.04 * (k - 2))
ax.set(xlabel="spins fused", ylabel="total spin", title="five singlets")
assert six.counts[0] == 5
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Check that no state is lost: the trees of six spins, each weighted by
#    the dimension of its coupled sector, must add up to $2^6$.

# %% tags=["hide-cell"]
assert six.counts @ six.coupled.qdims == 64

# %% [markdown]
# 2. Does the same hold for ten Fibonacci anyons?

# %% tags=["hide-cell"]
tau = sector_list(Fibonacci, (Fibonacci.coerce("tau"),))
ten = forest_of(Fibonacci, ((tau, False),) * 10)
assert ten.counts.tolist() == [34, 55]
assert np.isclose(ten.counts @ ten.coupled.qdims, tau.qdims[0] ** 10)
