# %% [markdown]
# # Charges and fermions
#
# The simplest symmetries conserve a *charge*: particle number, the $z$
# component of spin, or a parity. Every sector is one-dimensional, fusion is
# addition, and there is only one way to fuse any list of sectors, so $F=1$.
# An entry of a tensor may be non-zero only if the charge flowing in equals
# the charge flowing out.

# %% tags=["export", "hide-input"] module="tenet.symmetry.abelian"
"""Symmetries whose sectors are charges that add."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from tenet.arguments import as_integer
from tenet.blocks.packing import Matrix
from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
class Abelian(Symmetry):
    """A subclass supplies `unit`, `dual`, `fuse`, and `is_odd` if need be."""

    symmetric = abelian = True

    def qdim(self, a: Sector) -> int:
        """Every sector is a single state."""
        return 1

    def f_symbol(self, *sectors: Sector) -> float:
        """Charges fuse in only one way, so F is 1."""
        return 1.0

    def r_symbol(self, a: Sector, b: Sector, c: Sector) -> float:
        """-1 for two fermions, and 1 otherwise."""
        return -1.0 if self.is_odd(a) and self.is_odd(b) else 1.0

    def clebsch_gordan(self, a: Sector, b: Sector, c: Sector) -> Matrix:
        """The one coefficient, which is 1."""
        return np.ones((1, 1, 1, 1))

    def describe(self, a: Sector) -> str:
        """The charges, as plain numbers."""
        fields = astuple(a) if hasattr(a, "__dataclass_fields__") else (a,)
        return ", ".join(map(str, fields or [0]))


# %% [markdown]
# Each symmetry has its own type of sector, so that a parity can never be
# mistaken for a particle number. Plain integers are accepted as shorthand.
#
# With no symmetry at all there is one sector, and a tensor is one block.


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class TrivialSector:
    """The only sector when there is no symmetry."""


@dataclass(frozen=True, repr=False)
class TrivialProvider(Abelian):
    """No symmetry. Its one instance is ``Trivial``."""

    unit = TrivialSector()

    def coerce(self, label: object) -> Sector:
        """The only sector, which may be written 0 or ()."""
        return self.unit if label in (0, ()) else super().coerce(label)

    def dual(self, a: TrivialSector) -> TrivialSector:
        """The only sector is its own dual."""
        return a

    def fuse(self, a: Sector, b: Sector) -> dict[Sector, int]:
        """The only sector, once."""
        return {a: 1}

    def __repr__(self) -> str:
        """The name of the instance."""
        return "Trivial"


Trivial = TrivialProvider()


# %% [markdown]
# $U(1)$ has a sector for every integer. For half-integers such as $S^z$, count
# in halves.


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class U1Sector:
    """An integer charge."""

    charge: int


@dataclass(frozen=True, repr=False)
class U1Provider(Abelian):
    """A conserved integer. Its one instance is ``U1``."""

    unit = U1Sector(0)

    def coerce(self, label: object) -> U1Sector:
        """Accept a sector, or its charge."""
        charge = label.charge if type(label) is U1Sector else label
        return U1Sector(as_integer(charge, "a U1 charge"))

    def dual(self, a: U1Sector) -> U1Sector:
        """The opposite charge."""
        return U1Sector(-a.charge)

    def fuse(self, a: U1Sector, b: U1Sector) -> dict[Sector, int]:
        """Charges add."""
        return {U1Sector(a.charge + b.charge): 1}

    def __repr__(self) -> str:
        """The name of the instance."""
        return "U1"


U1 = U1Provider()

# %%
from tenet.symmetry.axioms import check_axioms

assert U1.fuse(U1Sector(2), U1.dual(U1Sector(3))) == {U1Sector(-1): 1}
check_axioms(Trivial, [0])
check_axioms(U1, range(-2, 3))

# %% [markdown]
# ## Charges modulo $n$


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class ZNSector:
    """A charge from 0 to n - 1."""

    charge: int


@dataclass(frozen=True)
class ZNProvider(Abelian):
    """A charge conserved modulo `n`.

    Examples
    --------
    >>> tenet.symmetry.ZNProvider(3).coerce(-1)
    ZNSector(charge=2)
    """

    n: int
    unit = ZNSector(0)

    def __post_init__(self) -> None:
        """Check that `n` is a positive integer."""
        object.__setattr__(self, "n", as_integer(self.n, "n", minimum=1))

    def coerce(self, label: object) -> ZNSector:
        """Accept a sector or any integer, and reduce it modulo `n`."""
        charge = label.charge if type(label) is ZNSector else label
        return ZNSector(as_integer(charge, f"a Z{self.n} charge") % self.n)

    def dual(self, a: ZNSector) -> ZNSector:
        """The opposite charge, modulo `n`."""
        return ZNSector(-a.charge % self.n)

    def fuse(self, a: ZNSector, b: ZNSector) -> dict[Sector, int]:
        """Charges add, modulo `n`."""
        return {ZNSector((a.charge + b.charge) % self.n): 1}


# %%
check_axioms(ZNProvider(3), range(3))

# %% [markdown]
# ## Parity, with and without a sign
#
# $Z_2$ and fermion parity have the same sectors and the same fusion. They
# differ in a single number: exchanging two odd fermions costs $R = -1$.
# Every fermionic sign in this book, Jordan-Wigner strings included, grows
# from that one entry.


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class Z2Sector:
    """0 for even, 1 for odd."""

    parity: int


@dataclass(frozen=True, order=True, slots=True)
class FZ2Sector:
    """0 for an even number of fermions, 1 for an odd number."""

    parity: int


# %% [markdown]
# One class serves both, and `is_odd` tells them apart.


# %% tags=["export"]
@dataclass(frozen=True, repr=False)
class ParityProvider(Abelian):
    """A conserved parity. Its two instances are ``Z2`` and ``fZ2``."""

    fermionic: bool

    @property
    def unit(self) -> Sector:
        """Even parity."""
        return FZ2Sector(0) if self.fermionic else Z2Sector(0)

    def coerce(self, label: Any) -> Sector:
        """Accept a sector, or 0 or 1."""
        kind = type(self.unit)
        parity = label.parity if type(label) is kind else label
        if parity not in (0, 1):
            raise ValueError(f"a sector of {self!r} is 0 or 1, not {label!r}")
        return kind(int(parity))

    def dual(self, a: Sector) -> Sector:
        """Each parity is its own dual."""
        return a

    def fuse(self, a: Sector, b: Sector) -> dict[Sector, int]:
        """Parities add, modulo 2."""
        return {type(a)(a.parity ^ b.parity): 1}

    def is_odd(self, a: Sector) -> bool:
        """Odd parity is a fermion in ``fZ2``, but not in ``Z2``."""
        return self.fermionic and bool(a.parity)

    def __repr__(self) -> str:
        """The name of the instance."""
        return "fZ2" if self.fermionic else "Z2"


Z2 = ParityProvider(fermionic=False)
fZ2 = ParityProvider(fermionic=True)

# %%
from tenet.symmetry.protocol import twist_of

check_axioms(Z2, [0, 1])
check_axioms(fZ2, [0, 1])
assert twist_of(Z2, Z2Sector(1)) == 1 and twist_of(fZ2, FZ2Sector(1)) == -1

# %% [markdown]
# ## What a charge buys
#
# Here is the Heisenberg ring of six spins, in the usual basis and sorted by
# the number of up spins. Sorting is all it takes to see the blocks.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

hamiltonian = np.zeros((64, 64))
for state in range(64):
    for site in range(6):
        pair = 1 << site | 1 << (site + 1) % 6
        aligned = state & pair in (0, pair)
        hamiltonian[state, state] += 0.25 if aligned else -0.25
        if not aligned:
            hamiltonian[state ^ pair, state] += 0.5
charge = np.array([state.bit_count() for state in range(64)])
assert not hamiltonian[charge[:, None] != charge].any()

order = charge.argsort(kind="stable")
fig, axes = plt.subplots(1, 2, figsize=(6, 3.2), layout="constrained")
for ax, rows, title in zip(
    axes, (np.arange(64), order), ("usual order", "sorted by charge")
):
    allowed = charge[rows, None] == charge[rows]
    ax.imshow(0.2 * allowed + (hamiltonian[rows][:, rows] != 0), cmap="Blues")
    ax.set(title=title, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Diagonalising costs the cube of the size. What do the blocks save for
#    these six spins, and for twenty?

# %% tags=["hide-cell"]
from math import comb

savings = [8**n / sum(comb(n, k) ** 3 for k in range(n + 1)) for n in (6, 20)]
assert [round(saving) for saving in savings] == [17, 55]

# %% [markdown]
# 2. Which sectors of $Z_4$ are their own duals? Why is $Z_2$ a poor
#    symmetry for testing code that handles duals?

# %% tags=["hide-cell"]
z4 = ZNProvider(4)
assert [q for q in range(4) if z4.dual(ZNSector(q)) == ZNSector(q)] == [0, 2]
# In Z2 every sector is, so a forgotten `dual` changes nothing.
assert all(Z2.dual(Z2Sector(p)) == Z2Sector(p) for p in (0, 1))
