# Exported from notebooks/4_tensors/01_spaces.py
"""Graded spaces: sectors with degeneracies."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

import tenet
from tenet.arguments import as_integer
from tenet.blocks.packing import Matrix
from tenet.cache import cached, lazy
from tenet.symmetry.protocol import Sector, Symmetry


class SectorList:
    """Distinct sectors in ascending order, hashed only once."""

    def __init__(
        self, provider: Symmetry, sectors: tuple[Sector, ...]
    ) -> None:
        """Keep the sectors, and note the `position` of each."""
        self.provider, self.sectors = provider, sectors
        self.position = {sector: i for i, sector in enumerate(sectors)}
        self._key = provider, sectors
        self._hash = hash(self._key)

    @lazy
    def qdims(self) -> Matrix:
        """The dimension of each sector."""
        return np.array([self.provider.qdim(c) for c in self.sectors])

    def __hash__(self) -> int:
        """The hash of the symmetry and the sectors."""
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Whether the symmetry and the sectors are the same."""
        if self is other:
            return True
        return isinstance(other, SectorList) and self._key == other._key


sector_list = cached()(SectorList)


@cached()
def sublist(labels: SectorList, keep: tuple[bool, ...]) -> SectorList:
    """The sectors for which `keep` is true."""
    sectors = tuple(itertools.compress(labels.sectors, keep))
    return sector_list(labels.provider, sectors)


Degeneracies: TypeAlias = Mapping[Any, int] | Iterable[tuple[Any, int]]


class GradedSpace:
    """A direct sum of sectors, each with a degeneracy.

    A dense axis runs over the sectors in ascending order, then over the
    copies of one sector, then over its multiplet (m descending).

    Examples
    --------
    >>> space = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(2): 1})
    >>> space.dim, space.reduced_dim, space.degeneracy(SU2Sector(2))
    (5, 3, 1)
    """

    __slots__ = ("_hash", "degeneracies", "labels")

    def __init__(
        self, labels: SectorList, degeneracies: tuple[int, ...]
    ) -> None:
        """Pair sectors with positive degeneracies; users call `new`."""
        if type(labels) is not SectorList:
            raise TypeError(
                "make a space with GradedSpace.new(symmetry, {...})"
            )
        self.labels, self.degeneracies = labels, degeneracies
        self._hash = hash(degeneracies) ^ labels._hash

    @classmethod
    def new(cls, provider: Symmetry, sectors: Degeneracies) -> GradedSpace:
        """A space from ``{sector: degeneracy}``; zeros are left out."""
        if not isinstance(provider, Symmetry):
            raise TypeError(
                f"expected a symmetry such as U1, not {provider!r}"
            )
        items = sectors.items() if isinstance(sectors, Mapping) else sectors
        try:
            pairs = [(label, count) for label, count in items]
        except (TypeError, ValueError):
            message = f"expected {{sector: degeneracy}}, not {sectors!r}"
            raise TypeError(message) from None
        table: dict[Sector, int] = {}
        for label, count in pairs:
            if (sector := provider.coerce(label)) in table:
                raise ValueError(f"the sector {sector} is given twice")
            table[sector] = as_integer(count, "a degeneracy", minimum=0)
        present = tuple(sorted(filter(table.get, table)))
        degeneracies = tuple(table[c] for c in present)
        return cls(sector_list(provider, present), degeneracies)

    @property
    def provider(self) -> Symmetry:
        """The symmetry."""
        return self.labels.provider

    @property
    def sectors(self) -> tuple[tuple[Sector, int], ...]:
        """The ``(sector, degeneracy)`` pairs, ascending."""
        return tuple(zip(self.labels.sectors, self.degeneracies))

    @property
    def dim(self) -> Any:
        """The dense dimension: an int, or a float for anyons."""
        qdims = self.labels.qdims.tolist()
        return sum(map(operator.mul, qdims, self.degeneracies))

    @property
    def reduced_dim(self) -> int:
        """The number of multiplets."""
        return sum(self.degeneracies)

    def degeneracy(self, sector: object) -> int:
        """The number of copies of a sector; 0 if it is absent."""
        index = self.labels.position.get(self.provider.coerce(sector))
        return 0 if index is None else self.degeneracies[index]

    def __hash__(self) -> int:
        """The hash of the sectors and their degeneracies."""
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Whether the sectors and their degeneracies are the same."""
        return (
            isinstance(other, GradedSpace)
            and self.degeneracies == other.degeneracies
            and self.labels == other.labels
        )

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as a call of `new`."""
        return GradedSpace.new, (self.provider, self.sectors)

    def __repr__(self) -> str:
        """The table of degeneracies; of a long one, only the two ends."""
        items = [f"{self.provider.describe(c)}: {m}" for c, m in self.sectors]
        sizes = ""
        if len(items) > 12:
            sizes = f", {len(items)} sectors, reduced_dim={self.reduced_dim}"
            items[3:-3] = ["..."]
        return f"GradedSpace({self.provider!r}, {{{', '.join(items)}}}{sizes})"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        return tenet.display.space_html(self)


def space_on(labels: SectorList, degeneracies: Sequence[int]) -> GradedSpace:
    """The space with these degeneracies, some of which may be zero."""
    if 0 in degeneracies:
        labels = sublist(labels, tuple(map(bool, degeneracies)))
    return GradedSpace(labels, tuple(filter(None, degeneracies)))
