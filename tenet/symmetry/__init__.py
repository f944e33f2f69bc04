"""Sectors, fusion rules, and F and R symbols.

Each family has a module. To add one, derive from `Symmetry` as ``anyons.py``
does, or from `Abelian`, and test it with `check_axioms`.
"""

from tenet.symmetry import product as product
from tenet.symmetry.abelian import (
    U1,
    Z2,
    Abelian,
    FZ2Sector,
    Trivial,
    TrivialSector,
    U1Sector,
    Z2Sector,
    ZNProvider,
    ZNSector,
    fZ2,
)
from tenet.symmetry.anyons import (
    Fibonacci,
    FibonacciSector,
    Ising,
    IsingSector,
)
from tenet.symmetry.axioms import check_axioms
from tenet.symmetry.product import ProductProvider, ProductSector
from tenet.symmetry.protocol import Sector, Symmetry, frobenius_schur, twist_of
from tenet.symmetry.su2 import SU2, SU2Sector
from tenet.symmetry.sun import SUNProvider, SUNSector

__all__ = [
    "SU2",
    "U1",
    "Z2",
    "Abelian",
    "FZ2Sector",
    "Fibonacci",
    "FibonacciSector",
    "Ising",
    "IsingSector",
    "ProductProvider",
    "ProductSector",
    "SU2Sector",
    "SUNProvider",
    "SUNSector",
    "Sector",
    "Symmetry",
    "Trivial",
    "TrivialSector",
    "U1Sector",
    "Z2Sector",
    "ZNProvider",
    "ZNSector",
    "check_axioms",
    "fZ2",
    "frobenius_schur",
    "twist_of",
]
