# %% [markdown]
# # Spaces and legs
#
# An axis of an ordinary array is described by one number, its length. An
# axis of a symmetric tensor needs a little table: which sectors it holds,
# and how many copies of each. That number of copies is the sector's
# **degeneracy** $m_c$, and the table is a **graded space**,
#
# $$V = \bigoplus_c \mathbb C^{m_c}\otimes c,\qquad \dim V = \sum_c m_c d_c.$$
#
# The two columns of the table lead different lives. In a simulation the
# sectors soon settle, while the degeneracies change at every step. The
# expensive bookkeeping depends on the sectors alone, so we give them an
# object of their own that caches can recognise at a glance.

# %% tags=["export", "hide-input"] module="tenet.structure.spaces"
"""Graded spaces: sectors with degeneracies."""

from __future__ import annotations

import enum
import itertools
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import tenet
from tenet.arguments import as_flag, as_integer
from tenet.blocks.packing import Matrix
from tenet.cache import cached, lazy
from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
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


# %% [markdown]
# A graded space is such a list, and one degeneracy for each of its sectors.

# %% tags=["export"]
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


# %% [markdown]
# A truncation may empty some sectors, which then leave the list.


# %% tags=["export"]
def space_on(labels: SectorList, degeneracies: Sequence[int]) -> GradedSpace:
    """The space with these degeneracies, some of which may be zero."""
    if 0 in degeneracies:
        labels = sublist(labels, tuple(map(bool, degeneracies)))
    return GradedSpace(labels, tuple(filter(None, degeneracies)))


# %% [markdown]
# Four spins one half contain two singlets, three triplets and a quintet:
# sixteen states, but only six multiplets.

# %%
from tenet.symmetry import SU2, U1, SU2Sector

four = GradedSpace.new(
    SU2, {SU2Sector(0): 2, SU2Sector(2): 3, SU2Sector(4): 1}
)
assert (four.dim, four.reduced_dim) == (16, 6)
four

# %% [markdown]
# ## Legs
#
# We always read a tensor as a linear map, from the product of its `IN` legs
# (the *domain*) to the product of its `OUT` legs (the *codomain*). A leg
# also says whether it carries $V$ or the dual $V^*$, in which every charge
# is reversed. The arrows below show the flow of charge:
#
# ```text
#        OUT     OUT, dual
#         ↑         ↓
#       ┌─┴─────────┴─┐        codomain
#       │      T      │
#       └─┬─────────┬─┘        domain
#         ↑         ↓
#        IN      IN, dual
# ```
#
# Take the lower left leg and *bend* it round to the top. Its arrow still
# points into the tensor, so it has become `OUT, dual`: a bend flips both
# flags. What never changes is whether the arrow leaves the tensor, and two
# legs can be joined when one leaves and the other enters.

# %% tags=["export"] module="tenet.structure.legs"
"""Legs: a space, a side and an arrow."""


class Side(enum.Enum):
    """Whether a leg is in the codomain (``OUT``) or the domain (``IN``)."""

    OUT = "out"
    IN = "in"

    __hash__ = object.__hash__  # Enum's own is written in Python

    def __repr__(self) -> str:
        """``OUT`` or ``IN``."""
        return self.name


OUT, IN = Side.OUT, Side.IN


# %% [markdown]
# A leg is a tuple of those three things, so it is quick to hash and to
# compare.


# %% tags=["export"]
class LegFields(NamedTuple):
    """The fields of a `Leg`, which adds the checks and the methods."""

    space: GradedSpace
    side: Side
    dual: bool


class Leg(LegFields):
    """One axis of a tensor.

    Parameters
    ----------
    space : GradedSpace
    side : OUT or IN
    dual : bool
        Whether the leg carries the dual of `space`.

    Examples
    --------
    >>> Leg(GradedSpace.new(U1, {1: 2}), OUT).on(IN)
    Leg(GradedSpace(U1, {1: 2}), IN, dual=True)
    """

    __slots__ = ()

    def __new__(
        cls, space: GradedSpace, side: Side, dual: bool = False
    ) -> Leg:
        """Check the three fields."""
        if not isinstance(space, GradedSpace):
            raise TypeError(f"a leg needs a GradedSpace, not {space!r}")
        if side is not OUT and side is not IN:
            raise TypeError(
                f"side must be tenet.OUT or tenet.IN, not {side!r}"
            )
        if dual is not False and dual is not True:
            dual = as_flag(dual, "dual")
        return tuple.__new__(cls, (space, side, dual))

    @property
    def leaves(self) -> bool:
        """Whether the arrow points away from the tensor."""
        return self.dual != (self.side is OUT)

    def on(self, side: Side) -> Leg:
        """This leg, bent to the given side if it is not there."""
        if side is self.side:
            return self
        return Leg(self.space, side, not self.dual)

    def mirrored(self) -> Leg:
        """The leg that joins this one from the other side."""
        return Leg(self.space, IN if self.side is OUT else OUT, self.dual)

    def __repr__(self) -> str:
        """The space, the side, and the flag if the leg is dual."""
        dual = ", dual=True" if self.dual else ""
        return f"Leg({self.space!r}, {self.side!r}{dual})"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        return tenet.display.leg_html(self)


# %%
leg = Leg(four, IN)
assert leg.on(OUT) == Leg(four, OUT, dual=True)
assert leg.on(OUT).leaves == leg.leaves != leg.mirrored().leaves

# %% [markdown]
# ## Exercises
#
# 1. Write the same four spins as a $U(1)$ space, with charge $2S^z$.

# %% tags=["hide-cell"]
charges = {
    q: sum(m for c, m in four.sectors if c.two_j >= abs(q))
    for q in range(-4, 5, 2)
}
by_charge = GradedSpace.new(U1, charges)
assert by_charge.degeneracies == (1, 4, 6, 4, 1) and by_charge.dim == 16

# %% [markdown]
# 2. How many parameters has a symmetric map from this space to itself,
#    under $SU(2)$, under $U(1)$, and with no symmetry?

# %% tags=["hide-cell"]
counts = [sum(m * m for m in v.degeneracies) for v in (four, by_charge)]
assert [*counts, four.dim**2] == [14, 70, 256]
