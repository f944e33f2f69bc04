# Exported from notebooks/4_tensors/02_trees.py
"""All fusion trees over a list of legs."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tenet import limits
from tenet.cache import cache_bytes, lazy
from tenet.structure.spaces import SectorList, sector_list
from tenet.structure.tables import (
    Numbering,
    branch,
)
from tenet.symmetry.protocol import Sector, Symmetry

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
