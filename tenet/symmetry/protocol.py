# Exported from notebooks/3_symmetries/01_protocol.py
"""What tenet needs to know about a symmetry."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

import tenet
from tenet.blocks.packing import Matrix
from tenet.cache import cached_arrays
from tenet.errors import CapabilityError

Sector: TypeAlias = Any  # anything hashable that can be sorted


class Symmetry:
    """The base of every symmetry. Equal symmetries must hash equal.

    A subclass supplies `unit`, `coerce`, `dual`, `fuse` and `qdim`, which is
    enough to factorize and truncate. Moving a leg needs `f_symbol`, crossing
    two needs `r_symbol`, and a dense form needs `clebsch_gordan`. An operation
    that needs a missing one raises `CapabilityError`. Symbols follow
    TensorKit's conventions.

    Attributes
    ----------
    symmetric : bool
        Whether crossing over equals crossing under, as for bosons and
        fermions, so that legs can be permuted freely.
    abelian : bool
        Whether fusion is a group law, F is 1 and R is given by `is_odd`.

    Examples
    --------
    >>> SU2.fuse(SU2Sector(1), SU2Sector(1))
    {SU2Sector(two_j=0): 1, SU2Sector(two_j=2): 1}
    """

    symmetric: bool = False
    abelian: bool = False

    @property
    def unit(self) -> Sector:
        """The sector that fusion leaves unchanged."""
        self.lacks("unit")

    def coerce(self, label: object) -> Sector:
        """The sector that a user means by `label`; raise if none."""
        if type(label) is not type(self.unit):
            raise TypeError(
                f"{label!r} is not a sector of {self!r}; "
                f"write one like {self.unit!r}"
            )
        return label

    def dual(self, a: Sector) -> Sector:
        """The sector that fuses with `a` to the unit."""
        self.lacks("dual")

    def fuse(self, a: Sector, b: Sector) -> Mapping[Sector, int]:
        """The sectors in ``a ⊗ b``, ascending, with their multiplicities."""
        self.lacks("fuse")

    def qdim(self, a: Sector) -> float:
        """The (quantum) dimension."""
        self.lacks("qdim")

    def f_symbol(
        self, a: Sector, b: Sector, c: Sector, d: Sector, e: Sector, f: Sector
    ) -> ArrayLike:
        """The overlap of ((a b → e) c → d) with (a (b c → f) → d).

        Its axes are those four vertices, in that order; a plain number
        will do without multiplicities. Only allowed fusions are asked for.
        """
        self.lacks("f_symbol")

    def r_symbol(self, a: Sector, b: Sector, c: Sector) -> ArrayLike:
        """The crossing that takes the vertex (a b → c) to (b a → c)."""
        self.lacks("r_symbol")

    def clebsch_gordan(self, a: Sector, b: Sector, c: Sector) -> Matrix:
        """Isometries from `c` into ``a ⊗ b``, with axes a, b, c, vertex."""
        self.lacks("clebsch_gordan", ", so its tensors have no dense form")

    def is_odd(self, a: Sector) -> bool:
        """Whether an Abelian sector is a fermion."""
        return False

    def twist(self, a: Sector) -> complex:
        """The phase of one full turn; by default worked out from R."""
        return twist_of(self, a)

    def describe(self, a: Sector) -> str:
        """A short name for a sector, for tables and plots."""
        return str(a)

    def lacks(self, ability: str, consequence: str = "") -> NoReturn:
        """Refuse an operation that needs a missing method."""
        raise CapabilityError(f"{self!r} has no `{ability}`{consequence}")

    def __mul__(self, other: Symmetry) -> Symmetry:
        """Both symmetries at once."""
        return tenet.symmetry.product.multiply(self, other)


Channel: TypeAlias = tuple[Sector, int, int]


class Recoupling(NamedTuple):
    """A matrix between two lists of (inner sector, vertex, vertex)."""

    rows: list[Channel]
    cols: list[Channel]
    matrix: Matrix

    @property
    def nbytes(self) -> int:
        """The size of the matrix, so that the cache need not walk lists."""
        return self.matrix.nbytes


def multiplicity(symmetry: Symmetry, a: Sector, b: Sector, c: Sector) -> int:
    """How many times `c` occurs in ``a ⊗ b``."""
    return symmetry.fuse(a, b).get(c, 0)


@cached_arrays(most=2**13)
def f_matrix(
    symmetry: Symmetry, a: Sector, b: Sector, c: Sector, d: Sector
) -> Recoupling:
    """The unitary matrix from ((a b) c → d) to (a (b c) → d)."""
    rows = [
        (e, i, j)
        for e, count in symmetry.fuse(a, b).items()
        for i in range(count)
        for j in range(multiplicity(symmetry, e, c, d))
    ]
    cols = [
        (f, i, j)
        for f, count in symmetry.fuse(b, c).items()
        for i in range(count)
        for j in range(multiplicity(symmetry, a, f, d))
    ]
    strips, inner = [], dict.fromkeys(f for f, _, _ in cols)
    for e, height in Counter(e for e, _, _ in rows).items():
        symbols = [symmetry.f_symbol(a, b, c, d, e, f) for f in inner]
        blocks = [np.asarray(x).reshape(height, -1) for x in symbols]
        strips.append(np.concatenate(blocks, axis=1))
    matrix = np.concatenate(strips) if strips else np.empty((0, 0))
    return Recoupling(rows, cols, matrix)


def r_matrix(
    symmetry: Symmetry, a: Sector, b: Sector, c: Sector, over: bool = True
) -> Matrix:
    """From (a b → c) to (b a → c), with `a` passing over or under."""
    if over:
        return np.atleast_2d(symmetry.r_symbol(a, b, c))
    return np.atleast_2d(symmetry.r_symbol(b, a, c)).conj().T


def frobenius_schur(symmetry: Symmetry, a: Sector) -> complex:
    """The phase of straightening a zigzag in the line `a`."""
    unit = symmetry.unit
    symbol = symmetry.f_symbol(a, symmetry.dual(a), a, a, unit, unit)
    value: complex = np.asarray(symbol).item()
    return value / abs(value)


def twist_of(symmetry: Symmetry, a: Sector) -> complex:
    """The phase of turning the line `a` once around itself."""
    total: complex = 0
    for c in symmetry.fuse(a, a):
        total += symmetry.qdim(c) * r_matrix(symmetry, a, a, c).trace()
    sign: float = np.sign(total.real)
    return sign if symmetry.symmetric else total / abs(total)
