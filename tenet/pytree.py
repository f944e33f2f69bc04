# Exported from notebooks/7_jax/06_backend.py
"""Registration of SymmetricTensor with JAX."""

from __future__ import annotations

from typing import Any

import jax
import numpy as np

from tenet.dense.packing import Array
from tenet.structure.layout import Structure
from tenet.tensor import SymmetricTensor, wrap


def flatten(t: SymmetricTensor) -> tuple[tuple[Array], tuple[Structure, bool]]:
    return (t._data if t._real else t.buffer,), (t.structure, t._real)


def unflatten(static: tuple[Structure, bool], leaves: Any) -> SymmetricTensor:
    # JAX also passes batches and placeholders, so nothing can be checked.
    (leaf,) = leaves
    if type(leaf) is np.ndarray and leaf.flags.writeable:
        leaf = leaf.copy()
    t = wrap(static[0], leaf)
    t._real = static[1]
    return t


def register() -> None:
    jax.tree_util.register_pytree_node(SymmetricTensor, flatten, unflatten)
