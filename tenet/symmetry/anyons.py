# Exported from notebooks/3_symmetries/05_anyons.py
"""Fibonacci and Ising anyons."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from typing import ClassVar

from tenet.symmetry.protocol import Sector, Symmetry


class TabulatedAnyons(Symmetry):
    """Self-dual anyons without multiplicities, given by tables."""

    sector: ClassVar[type[Sector]]
    names: ClassVar[tuple[str, ...]]
    dimensions: ClassVar[tuple[float, ...]]
    rules: ClassVar[dict[tuple[int, ...], tuple[int, ...]]]
    f_table: ClassVar[dict[tuple[int, ...], float]]
    r_table: ClassVar[dict[tuple[int, ...], complex]]

    @property
    def unit(self) -> Sector:
        """The vacuum, which is number 0."""
        return self.sector(0)

    def coerce(self, label: object) -> Sector:
        """Accept a sector, its name or its number."""
        kind = label.kind if isinstance(label, self.sector) else label
        for number, name in enumerate(self.names):
            if kind in (number, name):
                return self.sector(number)
        raise ValueError(
            f"a sector of {self!r} is one of {self.names} or its position "
            f"there, not {label!r}"
        )

    def dual(self, a: Sector) -> Sector:
        """Every anyon here is its own dual."""
        return a

    def fuse(self, a: Sector, b: Sector) -> dict[Sector, int]:
        """The outcomes in `rules`; the vacuum needs no entry there."""
        low, high = sorted((a.kind, b.kind))
        kinds = self.rules[low, high] if low else (high,)
        return {self.sector(kind): 1 for kind in kinds}

    def qdim(self, a: Sector) -> float:
        """The entry of `dimensions`, which need not be an integer."""
        return float(self.dimensions[a.kind])

    def f_symbol(self, *sectors: Sector) -> float:
        """The entry of `f_table`, or 1 if there is none."""
        return self.f_table.get(tuple(a.kind for a in sectors), 1.0)

    def r_symbol(self, *sectors: Sector) -> complex:
        """The entry of `r_table`, or 1 if there is none."""
        return self.r_table.get(tuple(a.kind for a in sectors), 1.0)

    def describe(self, a: Sector) -> str:
        """The anyon's name."""
        return str(self.names[a.kind])

    def __repr__(self) -> str:
        """The name of the instance."""
        return type(self).__name__.removesuffix("Provider")


GOLDEN = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True, order=True, slots=True)
class FibonacciSector:
    """0 for the vacuum ("I"), 1 for τ ("tau")."""

    kind: int


@dataclass(frozen=True, repr=False)
class FibonacciProvider(TabulatedAnyons):
    """Fibonacci anyons. The one instance is ``Fibonacci``."""

    sector = FibonacciSector
    names = ("I", "tau")
    dimensions = (1, GOLDEN)
    rules: ClassVar = {(1, 1): (0, 1)}
    f_table: ClassVar = {
        (1, 1, 1, 1, 0, 0): 1 / GOLDEN,
        (1, 1, 1, 1, 0, 1): GOLDEN**-0.5,
        (1, 1, 1, 1, 1, 0): GOLDEN**-0.5,
        (1, 1, 1, 1, 1, 1): -1 / GOLDEN,
    }
    r_table: ClassVar = {
        (1, 1, 0): cmath.exp(4j * math.pi / 5),
        (1, 1, 1): cmath.exp(-3j * math.pi / 5),
    }


Fibonacci = FibonacciProvider()


@dataclass(frozen=True, order=True, slots=True)
class IsingSector:
    """0 for the vacuum ("I"), 1 for σ ("sigma"), 2 for ψ ("psi")."""

    kind: int


@dataclass(frozen=True, repr=False)
class IsingProvider(TabulatedAnyons):
    """Ising anyons. The one instance is ``Ising``."""

    sector = IsingSector
    names = ("I", "sigma", "psi")
    dimensions = (1, math.sqrt(2), 1)
    rules: ClassVar = {(1, 1): (0, 2), (1, 2): (1,), (2, 2): (0,)}
    f_table: ClassVar = {
        (1, 1, 1, 1, 0, 0): math.sqrt(0.5),
        (1, 1, 1, 1, 0, 2): math.sqrt(0.5),
        (1, 1, 1, 1, 2, 0): math.sqrt(0.5),
        (1, 1, 1, 1, 2, 2): -math.sqrt(0.5),
        (1, 2, 1, 2, 1, 1): -1.0,
        (2, 1, 2, 1, 1, 1): -1.0,
    }
    r_table: ClassVar = {
        (1, 1, 0): cmath.exp(-1j * math.pi / 8),
        (1, 1, 2): cmath.exp(3j * math.pi / 8),
        (1, 2, 1): -1j,
        (2, 1, 1): -1j,
        (2, 2, 0): -1.0,
    }


Ising = IsingProvider()
