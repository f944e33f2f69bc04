"""Matrix and symmetric-tensor decompositions."""

import sys

from tenet import dense, limits, symmetry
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
    "braid",
    "compose",
    "dense",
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
    "to_blocks",
    "to_dense",
    "to_matrices",
    "transpose",
]

sys.modules["tenet.linalg"] = linalg  # for `from tenet.linalg import svd`
