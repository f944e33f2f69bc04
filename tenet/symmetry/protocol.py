# Exported from notebooks/3_symmetries/01_protocol.py
"""What tenet needs to know about a symmetry."""

from __future__ import annotations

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

    A subclass supplies `unit`, `coerce`, `dual` and `fuse`, and as many of
    the other abilities as it has. An operation that needs a missing one
    raises `CapabilityError`. Symbols follow TensorKit's conventions.

    Attributes
    ----------
    unit : Sector
        The sector that fusion leaves unchanged.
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

    @property
    def unit(self) -> Sector:
        self.lacks("unit")

    @property
    def symmetric(self) -> bool:
        return False

    @property
    def abelian(self) -> bool:
        return False

    def coerce(self, label: Any) -> Sector:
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

    def twist(self, a: Sector) -> Any:
        """The phase of one full turn; by default worked out from R."""
        return twist_of(self, a)

    def describe(self, a: Sector) -> str:
        """A short name for a sector, for tables and plots."""
        return str(a)

    def lacks(self, ability: str, consequence: str = "") -> NoReturn:
        raise CapabilityError(f"{self!r} has no `{ability}`{consequence}")

    def __mul__(self, other: Symmetry) -> Symmetry:
        return tenet.symmetry.product.multiply(self, other)


Channel: TypeAlias = tuple[Sector, int, int]


class Recoupling(NamedTuple):
    """A matrix between two lists of (inner sector, vertex, vertex)."""

    rows: list[Channel]
    cols: list[Channel]
    matrix: Matrix

    @property
    def nbytes(self) -> int:
        return self.matrix.nbytes


def multiplicity(symmetry: Symmetry, a: Sector, b: Sector, c: Sector) -> int:
    return symmetry.fuse(a, b).get(c, 0)


@cached_arrays(most=2**13)
def f_matrix(
    symmetry: Symmetry, a: Sector, b: Sector, c: Sector, d: Sector
) -> Recoupling:
    left = [
        (e, first, second)
        for e, first in symmetry.fuse(a, b).items()
        if (second := multiplicity(symmetry, e, c, d))
    ]
    right = [
        (f, first, second)
        for f, first in symmetry.fuse(b, c).items()
        if (second := multiplicity(symmetry, a, f, d))
    ]
    strips = [
        np.concatenate(
            [
                np.asarray(symmetry.f_symbol(a, b, c, d, e, f)).reshape(
                    m * n, -1
                )
                for f, _, _ in right
            ],
            axis=1,
        )
        for e, m, n in left
    ]
    rows, cols = (
        [(x, i, j) for x, m, n in ways for i in range(m) for j in range(n)]
        for ways in (left, right)
    )
    matrix = np.concatenate(strips) if strips else np.empty((0, 0))
    return Recoupling(rows, cols, matrix)


def r_matrix(
    symmetry: Symmetry, a: Sector, b: Sector, c: Sector, over: bool = True
) -> Matrix:
    """From (a b → c) to (b a → c), with `a` passing over or under."""
    if over:
        return np.atleast_2d(symmetry.r_symbol(a, b, c))
    return np.atleast_2d(symmetry.r_symbol(b, a, c)).conj().T


def frobenius_schur(symmetry: Symmetry, a: Sector) -> Any:
    """The phase of straightening a zigzag in the line `a`."""
    unit = symmetry.unit
    symbol = symmetry.f_symbol(a, symmetry.dual(a), a, a, unit, unit)
    value = np.asarray(symbol).item()
    return value / abs(value)


def twist_of(symmetry: Symmetry, a: Sector) -> Any:
    """The phase of turning the line `a` once around itself."""
    total = sum(
        symmetry.qdim(c) * r_matrix(symmetry, a, a, c).trace()
        for c in symmetry.fuse(a, a)
    )
    return np.sign(total.real) if symmetry.symmetric else total / abs(total)
