# Exported from notebooks/7_jax/12_pytree.py
"""Registration of SymmetricTensor with JAX."""

from __future__ import annotations

import jax
import numpy as np
from jax import export

import tenet
from tenet.backends.jax.internals import Arrays
from tenet.blocks.packing import Array
from tenet.blocks.storage import Blocks
from tenet.ops.construct import Labelled, LabelledBlocks
from tenet.structure.layout import Structure
from tenet.tensor import SymmetricTensor, wrap


def _flatten(t: SymmetricTensor) -> tuple[tuple[Array], Structure]:
    """The one leaf of a tensor, and its static part."""
    leaf = t.data
    if t.blocks.of_complex_map:
        leaf = leaf.astype(np.promote_types(leaf.dtype, np.complex64))
    return (leaf,), t.structure


def _unflatten(structure: Structure, leaves: Arrays) -> SymmetricTensor:
    """The tensor with this leaf."""
    # JAX also passes batches and placeholders, so nothing can be checked.
    (leaf,) = leaves
    if type(leaf) is np.ndarray and leaf.flags.writeable:
        leaf = leaf.copy()
    return wrap(structure, Blocks(structure.packing, leaf))


def register() -> None:
    """Tell JAX how to take a tensor apart, and how to export its legs."""
    jax.tree_util.register_pytree_node(SymmetricTensor, _flatten, _unflatten)
    for kind in Labelled, LabelledBlocks:
        jax.tree_util.register_pytree_node(
            kind,
            lambda x: (list(x.values()), (type(x), x.structure, tuple(x))),
            lambda static, parts: static[0](static[1], zip(static[2], parts)),
        )
    export.register_pytree_node_serialization(
        SymmetricTensor,
        serialized_name="tenet.SymmetricTensor",
        serialize_auxdata=tenet.storage.legs.to_bytes,
        deserialize_auxdata=tenet.storage.legs.from_bytes,
    )
