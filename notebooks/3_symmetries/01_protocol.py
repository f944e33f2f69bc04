# %% [markdown]
# # Sectors, fusion and recoupling
#
# Why should a tensor be block-sparse? Take two spins one half, and the
# exchange $H = \mathbf S_1\cdot\mathbf S_2$. It commutes with rotations. In
# the basis of total spin, a singlet and a triplet, it is diagonal, and the
# three triplet entries are equal:

# %% tags=["export", "hide-input"] module="tenet.symmetry.protocol"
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

# %%
spin = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
exchange = sum(np.kron(s, s) for s in spin)
r = 0.5**0.5
coupled = np.array([[0, r, -r, 0], [1, 0, 0, 0], [0, r, r, 0], [0, 0, 0, 1]])
diagonal = np.diag([-3 / 4, 1 / 4, 1 / 4, 1 / 4])
assert np.allclose(coupled @ exchange @ coupled.T, diagonal)

# %% [markdown]
# Sixteen entries, two numbers. This is Schur's lemma: a map that commutes
# with a symmetry never connects different irreducible representations, and
# between equal ones it is a multiple of the identity. We call an
# irreducible representation a **sector**. A symmetric map is then
#
# $$T = \bigoplus_c B_c \otimes 1_{d_c},$$
#
# with one free matrix $B_c$ for each sector $c$, of dimension $d_c$. We
# will store only the $B_c$, and factorize them one at a time.
#
# ## The data of a symmetry
#
# To work with the $B_c$ alone we never need the group's matrices, only four
# kinds of facts about its sectors.
#
# **Fusion.** Which sectors $c$ occur in $a\otimes b$, and how many times,
# $N^{ab}_c$. One sector, the *unit*, changes nothing, and each $a$ has a
# *dual* $\bar a$ with which it can fuse to the unit.
#
# **Dimension.** The weight $d_c$ of a block in norms and traces.
#
# **Recoupling.** Three sectors can be fused in two orders. The $F$ symbol
# is the change of basis between them:
#
# ```text
#   a   b   c                           a   b   c
#    \ /   /                             \   \ /
#     e   /     =   Σ  F[a,b,c,d,e,f]     \   f
#      \ /          f                      \ /
#       d                                   d
# ```
#
# **Braiding.** The $R$ symbol is what exchanging two sectors costs:
#
# ```text
#   b   a
#    \ /
#     /                       b   a
#    / \       =   R[a,b,c]    \ /
#   a   b                       c
#    \ /
#     c
# ```
#
# When $N^{ab}_c > 1$, each vertex carries an index too, so $F$ has four
# indices and $R$ two. Fermions and anyons are described by the very same
# data, though no group stands behind them. That is why one library serves
# them all.

# %% tags=["export"]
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


# %% [markdown]
# A symmetry need only say what it knows. The error for the rest names the
# missing piece.


# %%
class Unfinished(Symmetry):
    unit = 0


with np.testing.assert_raises_regex(CapabilityError, "no `r_symbol`"):
    Unfinished().r_symbol(0, 0, 0)

# %% [markdown]
# ## Symbols as matrices
#
# For fixed outer sectors, $F$ is a unitary matrix. Its rows are the ways
# $(e, \mu, \nu)$ of fusing from the left, and its columns the ways
# $(f, \kappa, \lambda)$ of fusing from the right. The rest of the library
# uses it in this form.

# %% tags=["export"]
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


# %% [markdown]
# Each pair of inner sectors $e$ and $f$ supplies one block of the matrix. $R$
# is a single block.


# %% tags=["export"]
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


# %% [markdown]
# Two phases follow from the symbols. The *Frobenius-Schur indicator*
# appears when a line is bent into a zigzag, and is $-1$ for half-integer
# spins. The *twist* is the phase of a full turn: $1$ for bosons and $-1$
# for fermions.
#
# $$\varkappa_a = d_a F[a,\bar a,a,a,1,1],\qquad
# \theta_a = \sum_c \frac{d_c}{d_a}\operatorname{tr} R[a,a,c].$$


# %% tags=["export"]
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


# %% [markdown]
# ## Exercises
#
# 1. How many free parameters has a rotation-invariant operator on three
#    spins one half? Count with Schur's lemma, then confirm by finding the
#    matrices that commute with the total spin.

# %% tags=["hide-cell"]
# Spin 1/2 occurs twice and spin 3/2 once: 2² + 1² = 5 parameters.
one, eight = np.eye(2), np.eye(8)
totals = [
    np.kron(np.kron(s, one) + np.kron(one, s), one) + np.kron(np.eye(4), s)
    for s in spin
]
commutators = np.vstack(
    [np.kron(j, eight) - np.kron(eight, j.T) for j in totals]
)
assert 64 - np.linalg.matrix_rank(commutators) == 5

# %% [markdown]
# 2. Read $R[\tfrac12,\tfrac12,0]$ and $R[\tfrac12,\tfrac12,1]$ off the swap
#    of two spins, and find the twist of spin one half.

# %% tags=["hide-cell"]
swap = np.eye(4)[[0, 2, 1, 3]]
singlet, triplet = np.diag(coupled @ swap @ coupled.T)[:2]
assert np.allclose([singlet, triplet], [-1, 1])
assert np.isclose((1 * singlet + 3 * triplet) / 2, 1)  # a spin is a boson
