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
        self.provider, self.sectors = provider, sectors
        self.position = {sector: i for i, sector in enumerate(sectors)}
        self._hash = hash((provider, sectors))

    @lazy
    def qdims(self) -> Matrix:
        return np.array([self.provider.qdim(c) for c in self.sectors])

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, SectorList)
            and (self.provider, self.sectors)
            == (other.provider, other.sectors)
        )


sector_list = cached()(SectorList)


@cached()
def sublist(labels: SectorList, keep: tuple[bool, ...]) -> SectorList:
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
        try:
            items = (
                sectors.items() if isinstance(sectors, Mapping) else sectors
            )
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
        return cls(
            sector_list(provider, present), tuple(table[c] for c in present)
        )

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

    def degeneracy(self, sector: Any) -> int:
        """The number of copies of a sector; 0 if it is absent."""
        index = self.labels.position.get(self.provider.coerce(sector))
        return 0 if index is None else self.degeneracies[index]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, GradedSpace)
            and self.degeneracies == other.degeneracies
            and self.labels == other.labels
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return GradedSpace.new, (self.provider, self.sectors)

    def __repr__(self) -> str:
        name, pairs = self.provider.describe, self.sectors
        long = len(pairs) > 12
        table = ", ..., ".join(
            ", ".join(f"{name(c)}: {m}" for c, m in part)
            for part in ((pairs[:3], pairs[-3:]) if long else (pairs,))
        )
        sizes = f", {len(pairs)} sectors, reduced_dim={self.reduced_dim}"
        return f"GradedSpace({self.provider!r}, {{{table}}}{sizes * long})"

    def _repr_html_(self) -> str:
        return tenet.display.space_html(self)


def space_on(labels: SectorList, degeneracies: Sequence[int]) -> GradedSpace:
    """The space with these degeneracies, some of which may be zero."""
    if 0 in degeneracies:
        labels = sublist(labels, tuple(map(bool, degeneracies)))
    return GradedSpace(labels, tuple(filter(None, degeneracies)))
