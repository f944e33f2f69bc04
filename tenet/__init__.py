"""Matrix and symmetric-tensor decompositions."""

import importlib
import sys
from types import ModuleType

from tenet import dense, limits, symmetry, tiny
from tenet import ops as ops
from tenet.errors import CapabilityError, StructureChangingError
from tenet.ops import linalg
from tenet.ops.arithmetic import allclose, inner, norm
from tenet.ops.composition import adjoint, compose
from tenet.ops.construct import (
    from_blocks,
    from_matrices,
    identity,
    to_blocks,
    to_matrices,
)
from tenet.ops.convert import from_dense, to_dense
from tenet.ops.moves import braid, repartition, transpose
from tenet.structure.layout import Structure
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.structure.trees import FusionTree
from tenet.tensor import SymmetricTensor, enable_jax

__all__ = [
    "IN",
    "OUT",
    "CapabilityError",
    "FusionTree",
    "GradedSpace",
    "Leg",
    "Side",
    "Structure",
    "StructureChangingError",
    "SymmetricTensor",
    "adjoint",
    "allclose",
    "braid",
    "compose",
    "dense",
    "enable_jax",
    "from_blocks",
    "from_dense",
    "from_matrices",
    "identity",
    "inner",
    "limits",
    "linalg",
    "norm",
    "repartition",
    "symmetry",
    "tiny",
    "to_blocks",
    "to_dense",
    "to_matrices",
    "transpose",
]

sys.modules["tenet.linalg"] = linalg  # for `from tenet.linalg import svd`


def __getattr__(name: str) -> ModuleType:
    """Import the modules that need JAX or matplotlib only when asked."""
    if name not in ("ad", "plot"):
        raise AttributeError(f"module 'tenet' has no attribute {name!r}")
    return importlib.import_module(f"tenet.{name}")
