"""Matrix and symmetric-tensor decompositions."""

import importlib
import sys
from types import ModuleType

from tenet import backends, cache, dense, display, limits, symmetry, tiny
from tenet import ops as ops
from tenet.backends.reference import reference
from tenet.backends.registry import enable_jax
from tenet.errors import CapabilityError, StructureChangingError
from tenet.ops import linalg
from tenet.ops.arithmetic import allclose, inner, norm
from tenet.ops.charged import charged_operator
from tenet.ops.composition import adjoint, compose, dagger
from tenet.ops.construct import (
    from_blocks,
    from_matrices,
    identity,
    to_blocks,
    to_matrices,
)
from tenet.ops.contraction import tensor_product, tensordot, trace
from tenet.ops.convert import from_dense, to_dense
from tenet.ops.embedding import direct_sum, embed, isometry
from tenet.ops.moves import braid, repartition, transpose, twist
from tenet.ops.network import einsum
from tenet.ops.reshaping import fuse, insert_leg, remove_leg, split
from tenet.ops.vectors import from_vector, to_vector
from tenet.quimb_bridge import from_quimb, to_quimb
from tenet.storage.files import load, save
from tenet.structure.layout import Structure
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.structure.trees import FusionTree
from tenet.tensor import SymmetricTensor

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
    "backends",
    "braid",
    "cache",
    "charged_operator",
    "compose",
    "dagger",
    "dense",
    "direct_sum",
    "display",
    "einsum",
    "embed",
    "enable_jax",
    "from_blocks",
    "from_dense",
    "from_matrices",
    "from_quimb",
    "from_vector",
    "fuse",
    "identity",
    "inner",
    "insert_leg",
    "isometry",
    "limits",
    "linalg",
    "load",
    "norm",
    "reference",
    "remove_leg",
    "repartition",
    "save",
    "split",
    "symmetry",
    "tensor_product",
    "tensordot",
    "tiny",
    "to_blocks",
    "to_dense",
    "to_matrices",
    "to_quimb",
    "to_vector",
    "trace",
    "transpose",
    "twist",
]

backends.registry.ON_DEMAND["jax"].append("tenet.pytree")
backends.registry.get_backend("numpy")

# This lets users import from `tenet.linalg`. Its modules get that name too, or
# `help("tenet.linalg.svd")` would load svd.py again, on top of the function.
for _name, _module in sys.modules.copy().items():
    if _name.startswith("tenet.ops.linalg"):
        sys.modules[_name.replace(".ops", "")] = _module


def __getattr__(name: str) -> ModuleType:
    """Import the modules that need JAX or matplotlib only when asked."""
    if name not in ("ad", "plot"):
        raise AttributeError(f"module 'tenet' has no attribute {name!r}")
    return importlib.import_module(f"tenet.{name}")
