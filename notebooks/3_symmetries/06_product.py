# %% [markdown]
# # Several symmetries at once
#
# Electrons in the Hubbard model are fermions, conserve their number, and
# can rotate their spin: `fZ2 * U1 * SU2`. A sector of a product is a tuple
# with one sector of each factor, and the factors never interact. Fusion
# acts on each component, dimensions multiply, and every symbol is the
# Kronecker product of the factors' symbols.

# %% tags=["export", "hide-input"] module="tenet.symmetry.product"
"""The product of any number of symmetries."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenet.blocks.packing import Matrix
from tenet.cache import cached
from tenet.symmetry.protocol import Sector, Symmetry


# %% tags=["export"]
@dataclass(frozen=True, order=True)
class ProductSector:
    """One sector of each factor, in order."""

    components: tuple[Sector, ...]

    def __init__(self, components: Iterable[Sector]) -> None:
        vars(self)["components"] = components = tuple(components)
        vars(self)["_hash"] = hash(components)

    def __hash__(self) -> int:
        return int(vars(self)["_hash"])

    def __reduce__(self) -> tuple[Any, ...]:
        return ProductSector, (self.components,)  # hashes differ by process


def kron(x: Any, y: Any) -> Any:
    """The Kronecker product, quick when a factor is a plain number."""
    return np.kron(x, y) if type(x) is type(y) is np.ndarray else x * y


@dataclass(frozen=True, repr=False)
class ProductProvider(Symmetry):
    """Independent symmetries together, also written ``U1 * SU2``.

    A tuple of labels is shorthand for a `ProductSector`.

    Examples
    --------
    >>> (U1 * SU2).qdim((U1 * SU2).coerce((-1, SU2Sector(1))))
    2
    """

    factors: tuple[Symmetry, ...]

    def __init__(self, factors: Iterable[Symmetry]) -> None:
        factors = tuple(factors)
        if not factors or not all(isinstance(f, Symmetry) for f in factors):
            raise TypeError(f"factors must be symmetries, not {factors!r}")
        vars(self).update(factors=factors, _hash=hash(factors))

    def __hash__(self) -> int:
        return int(vars(self)["_hash"])

    def __reduce__(self) -> tuple[Any, ...]:
        return ProductProvider, (self.factors,)

    @functools.cached_property
    def unit(self) -> ProductSector:
        return ProductSector(factor.unit for factor in self.factors)

    @functools.cached_property
    def symmetric(self) -> bool:
        return all(factor.symmetric for factor in self.factors)

    @functools.cached_property
    def abelian(self) -> bool:
        return all(factor.abelian for factor in self.factors)

    def each(self, ability: str, *sectors: ProductSector) -> list[Any]:
        """Ask every factor about its own components."""
        return [
            getattr(factor, ability)(*parts)
            for factor, *parts in zip(
                self.factors, *[sector.components for sector in sectors]
            )
        ]

    def coerce(self, label: Any) -> ProductSector:
        parts = label.components if type(label) is ProductSector else label
        if not isinstance(parts, tuple | list) or len(parts) != len(
            self.factors
        ):
            raise TypeError(
                f"a sector of {self!r} is a tuple of {len(self.factors)} "
                f"labels, not {label!r}"
            )
        return ProductSector(f.coerce(x) for f, x in zip(self.factors, parts))

    def dual(self, a: ProductSector) -> ProductSector:
        return ProductSector(self.each("dual", a))

    def fuse(self, a: ProductSector, b: ProductSector) -> dict[Sector, int]:
        return fusion_of(self, a, b).copy()

    def qdim(self, a: ProductSector) -> Any:
        return math.prod(self.each("qdim", a))

    def is_odd(self, a: ProductSector) -> bool:
        return bool(sum(self.each("is_odd", a)) % 2)

    def twist(self, a: ProductSector) -> Any:
        """The product of the factors' twists."""
        return math.prod(self.each("twist", a))

    def f_symbol(self, *sectors: ProductSector) -> Any:
        return functools.reduce(kron, self.each("f_symbol", *sectors))

    def r_symbol(self, *sectors: ProductSector) -> Any:
        return functools.reduce(kron, self.each("r_symbol", *sectors))

    def clebsch_gordan(self, *sectors: ProductSector) -> Matrix:
        tables: list[Matrix] = self.each("clebsch_gordan", *sectors)
        return functools.reduce(kron, tables)

    def describe(self, a: ProductSector) -> str:
        return f"({', '.join(self.each('describe', a))})"

    def __repr__(self) -> str:
        return " * ".join(
            f"({factor!r})" if type(factor) is type(self) else repr(factor)
            for factor in self.factors
        )


@cached(most=2**13)
def fusion_of(
    product: ProductProvider, a: ProductSector, b: ProductSector
) -> dict[Sector, int]:
    outcomes = product.each("fuse", a, b)
    sectors = itertools.product(*outcomes)
    counts = itertools.product(*[each.values() for each in outcomes])
    return dict(zip(map(ProductSector, sectors), map(math.prod, counts)))


def multiply(*symmetries: Symmetry) -> ProductProvider:
    """The product, with the factors of any products written out."""
    return ProductProvider(
        factor
        for each in symmetries
        for factor in (
            each.factors if isinstance(each, ProductProvider) else (each,)
        )
    )


# %% [markdown]
# One site of the Hubbard model is empty, holds one electron (a doublet), or
# holds two (a singlet). Two single electrons make an even pair with spin 0
# or 1. Exchanging them, the fermion sign and the sign of the spin
# combine, so it is the *singlet* that is symmetric: the one that Pauli
# allows on a single site.

# %%
from tenet.symmetry.abelian import U1, fZ2
from tenet.symmetry.anyons import Fibonacci, Ising
from tenet.symmetry.axioms import check_axioms
from tenet.symmetry.su2 import SU2, SU2Sector

hubbard = ProductProvider([fZ2, U1, SU2])
site = [(0, 0, SU2Sector(0)), (1, 1, SU2Sector(1)), (0, 2, SU2Sector(0))]
one = hubbard.coerce(site[1])
singlet, triplet = hubbard.fuse(one, one)
assert singlet == hubbard.coerce(site[2]) and hubbard.qdim(triplet) == 3
assert hubbard.r_symbol(one, one, singlet) == 1
assert hubbard.r_symbol(one, one, triplet) == -1
check_axioms(hubbard, site)

# %% [markdown]
# ## Exercises
#
# 1. Can the legs of a `U1 * Fibonacci` tensor be permuted freely?

# %% tags=["hide-cell"]
assert not multiply(U1, Fibonacci).symmetric  # one anyonic factor is enough

# %% [markdown]
# 2. Two layers of Ising anyons have a sector $(\sigma,\sigma)$. What is its
#    dimension, and to what does it fuse with itself?

# %% tags=["hide-cell"]
layers = multiply(Ising, Ising)
both = layers.coerce(("sigma", "sigma"))
assert np.isclose(layers.qdim(both), 2)
assert [layers.qdim(c) for c in layers.fuse(both, both)] == [1, 1, 1, 1]
