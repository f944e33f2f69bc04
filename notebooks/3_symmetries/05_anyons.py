# %% [markdown]
# # Anyons
#
# Nothing in the axioms asks for a group. The pentagon and hexagon have
# other solutions, and these describe *anyons*: particles in two dimensions
# for which passing over differs from passing under. Their dimensions need
# not be integers, so there is no dense array behind a tensor of anyons. The
# blocks are all there is.
#
# A small model is just a few tables. Its sectors are numbered from the
# unit, each is its own dual, and any symbol not listed is 1.

# %% tags=["export", "hide-input"] module="tenet.symmetry.anyons"
"""Fibonacci and Ising anyons."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass
from typing import ClassVar

from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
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


# %% [markdown]
# ## Fibonacci
#
# One anyon $\tau$, with $\tau\otimes\tau = 1\oplus\tau$. Dimensions must
# respect fusion, so $d^2 = 1 + d$: the golden ratio $\varphi$. Then
#
# $$F[\tau,\tau,\tau,\tau] =
# \begin{pmatrix}\varphi^{-1} & \varphi^{-1/2}\\
# \varphi^{-1/2} & -\varphi^{-1}\end{pmatrix},\qquad
# R[\tau,\tau,1] = e^{4\pi i/5},\quad R[\tau,\tau,\tau] = e^{-3\pi i/5}.$$

# %% tags=["export"]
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

# %%
from tenet.symmetry.axioms import check_axioms

check_axioms(Fibonacci, ["I", "tau"])

# %% [markdown]
# ## Ising
#
# A fermion $\psi$, and an anyon $\sigma$ that carries half of one:
# $\sigma\otimes\sigma = 1\oplus\psi$. Two Majorana modes behave like this.


# %% tags=["export"]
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

# %%
check_axioms(Ising, ["I", "sigma", "psi"])

# %% [markdown]
# ## Braids as gates
#
# Three anyons $\tau$ with total $\tau$ span two states, a qubit, and so do
# three $\sigma$ with total $\sigma$. (Three $\tau$ with total $I$ have only
# one.) Exchanging the first two is the diagonal matrix $R$. To exchange the
# last two we change basis with $F$, apply $R$, and change back. The two
# exchanges obey the braid relation, and they do not commute.

# %%
import numpy as np

from tenet.symmetry.protocol import f_matrix, twist_of


def exchanges(model: Symmetry) -> tuple[np.ndarray, np.ndarray]:
    a = model.coerce(1)
    f = f_matrix(model, a, a, a, a).matrix
    r = np.diag([model.r_symbol(a, a, c) for c in model.fuse(a, a)])
    return r, f @ r @ f.T


for model in Fibonacci, Ising:
    s, t = exchanges(model)
    assert s.shape == t.shape == (2, 2)
    assert np.allclose(s @ t @ s, t @ s @ t) and not np.allclose(s @ t, t @ s)
three = [Fibonacci.coerce("tau")] * 3
assert f_matrix(Fibonacci, *three, Fibonacci.unit).matrix.shape == (1, 1)

# %% [markdown]
# Where can braiding take the qubit? A long random braid of Ising anyons
# visits six points of the Bloch sphere and no others. Fibonacci anyons go
# everywhere, which is why they could run a quantum computer.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

rng = np.random.default_rng(0)
fig, axes = plt.subplots(1, 2, figsize=(6, 3.2), layout="constrained")
for ax, model, size in zip(axes, (Ising, Fibonacci), (40, 2)):
    gates, state, points = exchanges(model), np.array([1, 0j]), []
    for choice in rng.integers(2, size=3000):
        up, down = state = gates[choice] @ state
        cross = 2 * up.conjugate() * down
        points.append((cross.real, cross.imag, abs(up) ** 2 - abs(down) ** 2))
    distinct = len(np.unique(np.round(points, 6), axis=0))
    assert distinct == 6 if model is Ising else distinct > 1000
    x, y, z = np.transpose(points)
    ax.scatter(0.9 * x + 0.436 * y, z, s=size)
    ax.add_patch(plt.Circle((0, 0), 1, fill=False, color="gray"))
    ax.set(title=repr(model), aspect="equal")
    ax.axis("off")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Count the states of $n$ Fibonacci anyons, and find the factor by which
#    each further anyon multiplies that number.

# %% tags=["hide-cell"]
tau, totals, counts = FibonacciSector(1), [Fibonacci.unit], []
for _ in range(16):
    totals = [c for a in totals for c in Fibonacci.fuse(a, tau)]
    counts.append(len(totals))
assert counts[:6] == [1, 2, 3, 5, 8, 13]
assert np.isclose(counts[-1] / counts[-2], GOLDEN)

# %% [markdown]
# 2. A twist $e^{2\pi i h}$ defines a *spin* $h$. Find it for $\sigma$ and
#    $\psi$, and compare with the Ising model's conformal weights.

# %% tags=["hide-cell"]
twists = [twist_of(Ising, IsingSector(kind)) for kind in (1, 2)]
assert np.allclose(twists, np.exp(2j * np.pi * np.array([1 / 16, 1 / 2])))
