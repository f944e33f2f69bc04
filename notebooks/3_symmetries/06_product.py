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
        """Keep the components as a tuple, and hash them once."""
        vars(self)["components"] = components = tuple(components)
        vars(self)["_hash"] = hash(components)

    def __hash__(self) -> int:
        """The hash of the components."""
        return int(vars(self)["_hash"])

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the hash, which differs between processes."""
        return ProductSector, (self.components,)


def _kron(x: Any, y: Any) -> Any:
    """The Kronecker product, quick when a factor is a plain number."""
    return np.kron(x, y) if type(x) is type(y) is np.ndarray else x * y


# %% [markdown]
# The symmetry passes each question on to its factors, and combines the
# answers.


# %% tags=["export"]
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
        """The product is `symmetric` or `abelian` if every factor is."""
        factors = tuple(factors)
        if not factors or not all(isinstance(f, Symmetry) for f in factors):
            raise TypeError(f"factors must be symmetries, not {factors!r}")
        vars(self).update(factors=factors, _hash=hash(factors))
        vars(self)["symmetric"] = all(f.symmetric for f in factors)
        vars(self)["abelian"] = all(f.abelian for f in factors)

    def __hash__(self) -> int:
        """The hash of the factors."""
        return int(vars(self)["_hash"])

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle without the hash, which differs between processes."""
        return ProductProvider, (self.factors,)

    @functools.cached_property
    def unit(self) -> ProductSector:
        """The unit of each factor."""
        return ProductSector(factor.unit for factor in self.factors)

    def per_factor(self, method: str, *sectors: ProductSector) -> list[Any]:
        """Call a method of every factor, on its own components."""
        rows = zip(self.factors, *[sector.components for sector in sectors])
        return [getattr(factor, method)(*parts) for factor, *parts in rows]

    def coerce(self, label: object) -> ProductSector:
        """Accept a sector, or one label for each factor."""
        parts = label.components if type(label) is ProductSector else label
        count = len(self.factors)
        if not isinstance(parts, tuple | list) or len(parts) != count:
            raise TypeError(
                f"a sector of {self!r} is a tuple of {count} labels, "
                f"not {label!r}"
            )
        return ProductSector(f.coerce(x) for f, x in zip(self.factors, parts))

    def dual(self, a: ProductSector) -> ProductSector:
        """The dual of each component."""
        return ProductSector(self.per_factor("dual", a))

    def fuse(self, a: ProductSector, b: ProductSector) -> dict[Sector, int]:
        """Every combination of the factors' outcomes."""
        return _fusion_of(self, a, b).copy()

    def qdim(self, a: ProductSector) -> float:
        """The product of the components' dimensions."""
        return math.prod(self.per_factor("qdim", a))

    def is_odd(self, a: ProductSector) -> bool:
        """Whether an odd number of the components are fermions."""
        return bool(sum(self.per_factor("is_odd", a)) % 2)

    def twist(self, a: ProductSector) -> complex:
        """The product of the factors' twists."""
        return math.prod(self.per_factor("twist", a))

    def f_symbol(self, *sectors: ProductSector) -> Any:
        """The Kronecker product of the factors' F symbols."""
        return functools.reduce(_kron, self.per_factor("f_symbol", *sectors))

    def r_symbol(self, *sectors: ProductSector) -> Any:
        """The Kronecker product of the factors' R symbols."""
        return functools.reduce(_kron, self.per_factor("r_symbol", *sectors))

    def clebsch_gordan(self, *sectors: ProductSector) -> Matrix:
        """The Kronecker product of the factors' coefficients."""
        tables: list[Matrix] = self.per_factor("clebsch_gordan", *sectors)
        return functools.reduce(_kron, tables)

    def describe(self, a: ProductSector) -> str:
        """The components' names, in brackets."""
        return f"({', '.join(self.per_factor('describe', a))})"

    def __repr__(self) -> str:
        """The factors, joined by ``*``."""
        return " * ".join(
            f"({factor!r})" if type(factor) is type(self) else repr(factor)
            for factor in self.factors
        )


# %% [markdown]
# Fusion is asked for most often, so its results are remembered. `multiply` is
# what `*` calls.


# %% tags=["export"]
@cached(most=2**13)
def _fusion_of(
    product: ProductProvider, a: ProductSector, b: ProductSector
) -> dict[Sector, int]:
    """The sectors in ``a ⊗ b``; the factors' multiplicities multiply."""
    outcomes = product.per_factor("fuse", a, b)
    sectors = itertools.product(*outcomes)
    counts = itertools.product(*[each.values() for each in outcomes])
    return dict(zip(map(ProductSector, sectors), map(math.prod, counts)))


def multiply(*symmetries: Symmetry) -> ProductProvider:
    """The product, with the factors of any products written out."""
    factors: list[Symmetry] = []
    for x in symmetries:
        factors += x.factors if isinstance(x, ProductProvider) else [x]
    return ProductProvider(factors)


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
