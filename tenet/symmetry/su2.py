# Exported from notebooks/3_symmetries/04_su2.py
"""SU(2), with coefficients from exact integer arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tenet.arguments import as_integer
from tenet.blocks.packing import Matrix
from tenet.cache import cached, cached_arrays
from tenet.symmetry.protocol import Sector, Symmetry

comb = cached(most=2**16)(math.comb)


def _times_root(total: int, numerator: int, denominator: int) -> float:
    """``total * sqrt(numerator / denominator)`` for huge integers."""
    size = math.sqrt(total * total * numerator / denominator)
    return -size if total < 0 else size


def _excesses(a: int, b: int, c: int) -> tuple[int, int, int]:
    """By how much each pair of spins exceeds the third; given 2j."""
    return (a + b - c) // 2, (a + c - b) // 2, (b + c - a) // 2


@cached_arrays()
def clebsch_gordan(a: int, b: int, c: int) -> Matrix:
    """Condon-Shortley coefficients for doubled spins, m descending."""
    p, q, r = _excesses(a, b, c)
    numerator = comb(a, p) * comb(b, p)
    table = np.zeros((a + 1, b + 1, c + 1, 1))
    for i in range(a + 1):
        for j in range(max(0, p - i), min(b, c + p - i) + 1):
            k = i + j - p
            total = sum(
                (-1) ** z * comb(p, z) * comb(q, i - z) * comb(r, b - j - z)
                for z in range(min(p, i, b - j) + 1)
            )
            states = comb(a, i) * comb(b, j) * comb(c, k)
            denominator = comb(p + q + r + 1, p) * states
            table[i, j, k] = _times_root(total, numerator, denominator)
    table.setflags(write=False)
    return table


@cached(most=2**14)
def _triangle(a: int, b: int, c: int) -> int:
    """The integer ``(p + q + r + 1)! / (p! q! r!)`` of one face."""
    p, q, r = _excesses(a, b, c)
    return (p + q + r + 1) * comb(p + q + r, p) * comb(q + r, q)


@cached(most=2**12)
def _recoupling(a: int, b: int, c: int, d: int, e: int, f: int) -> float:
    """The F symbol for doubled spins."""
    faces = (a, b, e), (c, d, e), (b, c, f), (a, d, f)
    w, x, y, z = (sum(face) // 2 for face in faces)
    p, q, r = _excesses(a, b, e)
    total = 0
    for n in range(max(w, x, y, z), min(p + x, q + y, r + z) + 1):
        term = comb(p, n - x) * comb(q, n - y) * comb(r, n - z)
        total += comb(n + 1, w + 1) * (-term if n % 2 else term)
    first, *others = (_triangle(*face) for face in faces)
    total *= (-1) ** ((a + b + c + d) // 2)
    return _times_root(total, (e + 1) * (f + 1) * first, math.prod(others))


@dataclass(frozen=True, order=True, slots=True)
class SU2Sector:
    """The multiplet of spin ``two_j / 2``."""

    two_j: int


@dataclass(frozen=True, repr=False)
class SU2Provider(Symmetry):
    """Rotation symmetry. Its one instance is ``SU2``."""

    unit = SU2Sector(0)
    symmetric = True

    def coerce(self, label: object) -> SU2Sector:
        """Accept only an `SU2Sector`, since a bare number is ambiguous."""
        if type(label) is not SU2Sector:
            raise TypeError(
                f"write a spin as SU2Sector(two_j), not {label!r}: "
                "a bare number could mean j or 2j"
            )
        return SU2Sector(as_integer(label.two_j, "two_j", minimum=0))

    def dual(self, a: SU2Sector) -> SU2Sector:
        """Every spin is its own dual."""
        return a

    def fuse(self, a: SU2Sector, b: SU2Sector) -> dict[Sector, int]:
        """Each spin from the difference to the sum, once."""
        spins = range(abs(a.two_j - b.two_j), a.two_j + b.two_j + 1, 2)
        return dict.fromkeys(map(SU2Sector, spins), 1)

    def qdim(self, a: SU2Sector) -> int:
        """The 2j + 1 states of the multiplet."""
        return a.two_j + 1

    def f_symbol(self, *sectors: SU2Sector) -> float:
        """Wigner's 6j symbol, with a sign and a normalisation."""
        return _recoupling(*(sector.two_j for sector in sectors))

    def r_symbol(self, a: SU2Sector, b: SU2Sector, c: SU2Sector) -> float:
        """The sign ``(-1) ** (ja + jb - jc)``."""
        return -1.0 if (a.two_j + b.two_j - c.two_j) % 4 else 1.0

    def clebsch_gordan(self, a: Sector, b: Sector, c: Sector) -> Matrix:
        """The coefficients of Condon and Shortley, with m descending."""
        return clebsch_gordan(a.two_j, b.two_j, c.two_j)

    def describe(self, a: SU2Sector) -> str:
        """The spin, such as ``j=3/2``."""
        return f"j={a.two_j}/2" if a.two_j % 2 else f"j={a.two_j // 2}"

    def __repr__(self) -> str:
        """The name of the instance."""
        return "SU2"


SU2 = SU2Provider()
