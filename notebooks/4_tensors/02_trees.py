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
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet import limits
from tenet.blocks.packing import Indices, ragged
from tenet.cache import cached_arrays, lazy
from tenet.structure.spaces import SectorList, sector_list
from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
class Numbering(dict[Sector, int]):
    """Numbers for sectors in order of first sight; `names` inverts it."""

    def __init__(self) -> None:
        """Start with no sectors."""
        self.names: list[Sector] = []

    def __missing__(self, sector: Sector) -> int:
        """Give a new sector the next number."""
        self[sector] = number = len(self.names)
        self.names.append(sector)
        return number


def row_codes(table: Indices) -> Indices:
    """One integer per row, equal exactly where the rows are."""
    radices = (table.max(axis=0, initial=0) + 1).tolist()
    if math.prod(radices) < 2**62:
        # Unlike `@`, this widens narrow integers without copying the table.
        values = np.cumprod([1, *radices])[:-1]
        codes: Indices = np.einsum("ij,j", table, values)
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
def check_trees(count: int) -> None:
    """Refuse to list more fusion trees than the limit allows."""
    limits.check_limit(count, "MAX_TREES", "fusion trees")


def branch(kinds: Indices, counts: Sequence[int]) -> tuple[Indices, Indices]:
    """Pair each row with every option of its kind.

    Kind k has ``counts[k]`` options, numbered on from the previous kind's.
    """
    sizes = np.array(counts, np.intp)
    check_trees(int(sizes[kinds].sum()))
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
# We call the table of all the trees over some legs their **forest**.

# %% tags=["export"] module="tenet.structure.trees"
"""All fusion trees over a list of legs."""

Branches: TypeAlias = tuple[tuple[SectorList, bool], ...]  # sectors, dual
Uncoupled: TypeAlias = Sequence[Sequence[Sector]]  # those of each leg
Ends: TypeAlias = SectorList | None  # the coupled sectors wanted, or all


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


def _check_fusions(
    provider: Symmetry, counts: Counter[Sector], others: Collection[Sector]
) -> None:
    """Refuse to fuse `others` to so many trees, counted by their totals."""
    check_trees(counts.total() * len(others))
    # A product has no more parts than its smaller factor has states.
    left = np.fromiter(map(provider.qdim, counts), float)
    right = np.fromiter(map(provider.qdim, others), float)
    parts = np.minimum.outer(left, right).round().sum(axis=1)
    check_trees(parts @ list(counts.values()))


# %% [markdown]
# ## Growing towards a goal
#
# Often only a few coupled sectors are of use. Two bonds of 3,000 charges have
# nine million trees, but a trace over them needs just the 3,000 that end in
# the unit. So we may name the `ends` that we want, and work backwards from
# them: a total is a *goal* if the legs still to come can take it to an end.
#
# Walking backwards branches too. We stop as soon as it would cost more than
# to list every tree of the legs that are left, so the two walks meet where
# it is cheapest.


# %% tags=["export"]
def _goals_after_legs(
    provider: Symmetry, legs: Uncoupled, ends: SectorList
) -> dict[int, set[Sector]]:
    """For the last few legs, the totals after each that can reach `ends`."""
    goals = {len(legs) - 1: set(ends.sectors)}
    for leg in range(len(legs) - 1, 0, -1):
        if len(goals[leg]) >= math.prod(map(len, legs[:leg])):
            break
        _check_fusions(provider, Counter(goals[leg]), legs[leg])
        pairs = itertools.product(goals[leg], map(provider.dual, legs[leg]))
        goals[leg - 1] = {a for c, b in pairs for a in provider.fuse(c, b)}
    return goals


# %% [markdown]
# On the way forward we drop every outcome that is no goal. If the goals are
# fewer than the leg's sectors, we do not even try each sector. We ask which
# one leads to each goal, since $c$ occurs in $a\otimes b$ exactly as often as
# $b$ does in $\bar a\otimes c$. Either way the options are sorted, so the
# trees that remain stand in the same order as in the whole forest.

# %% tags=["export"]
# For each total so far: the leg's choice, the new total, and in how many ways.
Options: TypeAlias = dict[Sector, list[tuple[int, Sector, int]]]


def _options_at_leg(
    provider: Symmetry,
    counts: Counter[Sector],
    sectors: Sequence[Sector],
    goals: set[Sector] | None,
) -> Options:
    """How the totals in `counts` go on with one more leg, towards `goals`."""
    options: Options = {a: [] for a in counts}
    if goals is None or len(goals) >= len(sectors):
        _check_fusions(provider, counts, sectors)
        for a, found in options.items():
            for choice, b in enumerate(sectors):
                for c, ways in sorted(provider.fuse(a, b).items()):
                    if goals is None or c in goals:
                        found.append((choice, c, ways))
        return options
    _check_fusions(provider, counts, goals)
    choices = {b: choice for choice, b in enumerate(sectors)}
    for a, found in options.items():
        for c in goals:
            for b, ways in provider.fuse(provider.dual(a), c).items():
                if b in choices:
                    found.append((choices[b], c, ways))
        found.sort()
    return options


# %% [markdown]
# We go through the legs once with these options, and number the totals.


# %% tags=["export"]
def _fusion_steps(
    provider: Symmetry, legs: Uncoupled, ends: Ends, number: Numbering
) -> list[dict[int, list[tuple[int, int, int]]]]:
    """At each leg and for each total so far, every (choice, total, vertex).

    The trees are only counted here, so that too many are refused at once.
    """
    goals = {} if ends is None else _goals_after_legs(provider, legs, ends)
    steps, counts = [], Counter([provider.unit])
    for leg, sectors in enumerate(legs):
        options = _options_at_leg(provider, counts, sectors, goals.get(leg))
        step = {}
        reached: dict[int, int] = {}
        for (a, found), trees in zip(options.items(), counts.values()):
            step[number[a]] = numbered = [
                (choice, number[c], vertex)
                for choice, c, ways in found
                for vertex in range(ways)
            ]
            for _, total, _ in numbered:
                reached[total] = reached.get(total, 0) + trees
        counts = Counter({number.names[c]: n for c, n in reached.items()})
        steps.append(dict(sorted(step.items())))
    return steps


# %% [markdown]
# Python has now handled each distinct total once. NumPy does the rest, for
# all the trees at a time.


# %% tags=["export"]
class Forest:
    """Every tree over some legs, one per row, sorted by coupled sector.

    With `ends`, only the trees whose coupled sector is one of those.

    Attributes
    ----------
    choices, lines, vertices : ndarray
        At each leg: which of its sectors is taken, the running total (an
        index into `names`), and the vertex.
    coupled : SectorList
    starts, counts : ndarray
        The rows of each coupled sector.
    """

    def __init__(
        self, provider: Symmetry, legs: Branches, ends: Ends = None
    ) -> None:
        """Grow the trees one leg at a time, and sort them."""
        self.provider, self.legs = provider, legs
        self.uncoupled = [
            tuple(map(provider.dual, x.sectors)) if dual else x.sectors
            for x, dual in legs
        ]
        number = Numbering()
        self.names = number.names
        table = np.empty((1, 0, 3), np.intp)
        totals = np.array([number[provider.unit]])
        for options in _fusion_steps(provider, self.uncoupled, ends, number):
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
        offsets = np.cumsum([0, *map(len, self.uncoupled)])
        self.slots = self.choices + offsets[:-1]
        self.nbytes = 2 * table.nbytes

    @lazy
    def trees(self) -> list[FusionTree]:
        """The rows as objects, for people to read."""
        trees = []
        tables = self.choices, self.lines, self.vertices
        for choices, lines, vertices in zip(*(x.tolist() for x in tables)):
            leaves = tuple(leg[i] for leg, i in zip(self.uncoupled, choices))
            totals = self.provider.unit, *(self.names[x] for x in lines)
            copies = tuple(vertices[1:]) if any(vertices) else ()
            trees.append(FusionTree(leaves, totals[-1], totals[2:-1], copies))
        return trees


forest_of = cached_arrays()(Forest)

# %% [markdown]
# Four spins one half: two trees end in spin 0, three in spin 1 and one in
# spin 2. These are the degeneracies that we quoted in the last chapter.

# %%
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector

half = sector_list(SU2, (SU2Sector(1),))
forest = forest_of(SU2, ((half, False),) * 4)
assert forest.counts.tolist() == [2, 3, 1]
[tree.inner for tree in forest.trees if tree.coupled == SU2Sector(0)]

# %% [markdown]
# With a goal we get the singlets alone. And the two long bonds cost 3,000
# trees, where the whole forest is refused.

# %%
singlets = forest_of(SU2, forest.legs, sector_list(SU2, (SU2.unit,)))
assert singlets.trees == forest.trees[:2]

charges = sector_list(U1, tuple(map(U1.coerce, range(3000))))
bonds = (charges, False), (charges, True)
assert forest_of(U1, bonds, sector_list(U1, (U1.unit,))).counts == [3000]
with np.testing.assert_raises_regex(ValueError, "9,000,000 fusion trees"):
    forest_of(U1, bonds)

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
