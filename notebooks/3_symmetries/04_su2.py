# %% [markdown]
# # Spin
#
# The sectors of $SU(2)$ are the spins $j = 0, \tfrac12, 1, \dots$, of
# dimension $2j+1$. Two spins fuse to every $j$ from their difference to
# their sum, so for the first time a fusion has several outcomes, and $F$ is
# a real matrix. To stay with integers we label a sector by $2j$.
#
# Racah's formulas give the coefficients as alternating sums. In floating
# point those sums are a trap: for large spins the terms exceed the result
# by many orders of magnitude. Python's integers have no such problem, so we
# sum exactly and round once, at the very end.

# %% tags=["export", "hide-input"] module="tenet.symmetry.su2"
"""SU(2), with coefficients from exact integer arithmetic."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from tenet.arguments import as_integer
from tenet.blocks.packing import Matrix
from tenet.cache import cached, cached_arrays
from tenet.symmetry.protocol import Sector, Symmetry

# %% tags=["export"]
comb = cached(most=2**16)(math.comb)


def _times_root(total: int, numerator: int, denominator: int) -> float:
    """``total * sqrt(numerator / denominator)`` for huge integers."""
    size = math.sqrt(total * total * numerator / denominator)
    return -size if total < 0 else size


def _excesses(a: int, b: int, c: int) -> tuple[int, int, int]:
    """By how much each pair of spins exceeds the third; given 2j."""
    return (a + b - c) // 2, (a + c - b) // 2, (b + c - a) // 2


# %% [markdown]
# ## Clebsch-Gordan coefficients
#
# Number the states of a multiplet by $k = j - m$, from the top down. With
# $p = j_a + j_b - j_c$, and $q$ and $r$ the other two excesses,
#
# $$\langle k_a k_b | k_c\rangle =
# \sqrt{\frac{\binom{2j_a}{p}\binom{2j_b}{p}}
# {\binom{p+q+r+1}{p}\binom{2j_a}{k_a}\binom{2j_b}{k_b}\binom{2j_c}{k_c}}}
# \sum_z (-1)^z\binom{p}{z}\binom{q}{k_a-z}\binom{r}{2j_b-k_b-z},$$
#
# where $k_c = k_a + k_b - p$ conserves $m$.


# %% tags=["export"]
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


# %% [markdown]
# The defining property is that they *intertwine*: raising the two spins is
# the same as raising their sum.


# %%
def raising(two_j: int) -> Matrix:
    k = np.arange(1, two_j + 1)
    return np.diag(np.sqrt(k * (two_j + 1 - k)), 1)


x = clebsch_gordan(3, 4, 5).reshape(4 * 5, 6)
both = np.kron(raising(3), np.eye(5)) + np.kron(np.eye(4), raising(4))
assert np.allclose(both @ x, x @ raising(5))
assert np.allclose(x.T @ x, np.eye(6))

# %% [markdown]
# ## The $F$ symbol
#
# $F$ is Wigner's $6j$ symbol, with a sign and a normalisation:
#
# $$F[a,b,c,d,e,f] = (-1)^{j_a+j_b+j_c+j_d}\sqrt{d_e d_f}
# \begin{Bmatrix} j_a & j_b & j_e\\ j_c & j_d & j_f\end{Bmatrix}.$$
#
# The six spins are the edges of a tetrahedron, whose four faces are the
# four vertices of the two trees. Racah's sum involves only the faces.


# %% tags=["export"]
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


# %% [markdown]
# ## The symmetry
#
# Swapping two spins multiplies their product of spin $j_c$ by
# $(-1)^{j_a+j_b-j_c}$: the triplet is symmetric and the singlet is not.


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class SU2Sector:
    """The multiplet of spin ``two_j / 2``."""

    two_j: int


# %% [markdown]
# The methods unwrap the labels, and call the formulas above.


# %% tags=["export"]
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

# %% [markdown]
# The two formulas were written independently, so `dense_form` below is a
# real test of both.

# %%
from tenet.symmetry.axioms import check_axioms
from tenet.symmetry.protocol import f_matrix, frobenius_schur

assert frobenius_schur(SU2, SU2Sector(1)) == -1
check_axioms(SU2, map(SU2Sector, range(3)))

# %% [markdown]
# Exact sums keep $F$ unitary to rounding at any spin. Here it is for four
# spins $j = 30$. It oscillates where six such vectors can form a
# tetrahedron, and dies off exponentially where they cannot.

# %%
matrix = f_matrix(SU2, *[SU2Sector(60)] * 4).matrix
assert np.abs(matrix @ matrix.T - np.eye(61)).max() < 1e-15

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(4.5, 3.6), layout="constrained")
image = ax.imshow(matrix, cmap="RdBu", vmin=-0.3, vmax=0.3, origin="lower")
ax.set(xlabel="$j_f$", ylabel="$j_e$")
fig.colorbar(image, label="F")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Three spins one half have total spin one half, and the first two form a
#    singlet. How likely are the last two to be found in a singlet?

# %% tags=["hide-cell"]
assert np.isclose(_recoupling(1, 1, 1, 1, 0, 0) ** 2, 1 / 4)

# %% [markdown]
# 2. How many singlets do eight spins one half contain? Use only `fuse`.

# %% tags=["hide-cell"]
from collections import Counter

counts = Counter([SU2.unit])
for _ in range(8):
    counts = Counter(
        c for a in counts.elements() for c in SU2.fuse(a, SU2Sector(1))
    )
assert counts[SU2.unit] == 14  # a Catalan number
