# Exported from notebooks/3_symmetries/03_abelian.py
"""Symmetries whose sectors are charges that add."""

from __future__ import annotations

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from tenet.arguments import as_integer
from tenet.blocks.packing import Matrix
from tenet.symmetry.protocol import Sector, Symmetry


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


@dataclass(frozen=True, order=True, slots=True)
class Z2Sector:
    """0 for even, 1 for odd."""

    parity: int


@dataclass(frozen=True, order=True, slots=True)
class FZ2Sector:
    """0 for an even number of fermions, 1 for an odd number."""

    parity: int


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
