# Exported from notebooks/4_tensors/02_trees.py
"""All fusion trees over a list of legs."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.cache import cached_arrays, lazy
from tenet.structure.spaces import SectorList, sector_list
from tenet.structure.tables import Numbering, branch, check_trees
from tenet.symmetry.protocol import Sector, Symmetry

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
