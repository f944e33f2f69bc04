# Exported from notebooks/7_jax/01_stacks.py
"""The blocks of a JAX buffer as a few stacks of zero-padded sheets."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from jax import lax

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.sparse import apply_sparse
from tenet.blocks.packing import Array, Packing
from tenet.blocks.plans import SparseMap
from tenet.blocks.stacks import Stack, locate, stack_shape


def to_stack(flat: Array, packing: Packing, stack: Stack) -> Array:
    """An array of shape (sheets, rows, cols)."""
    shape = stack_shape(packing, stack)
    matrix = SparseMap(*locate(packing, stack, shape))
    return lax.reshape(apply_sparse(flat, matrix, math.prod(shape)), shape)


def from_stacks(
    arrays: Arrays, packing: Packing, stacks: Sequence[Stack]
) -> Array:
    """The buffer whose blocks start at the corners; absent ones are zero."""
    sources, targets, start = [], [], 0
    for array, stack in zip(arrays, stacks):
        in_buffer, in_stack = locate(packing, stack, array.shape)
        sources.append(start + in_stack)
        targets.append(in_buffer)
        start += array.size
    flat = lax.concatenate([lax.reshape(x, (x.size,)) for x in arrays], 0)
    matrix = SparseMap(np.concatenate(sources), np.concatenate(targets))
    return apply_sparse(flat, matrix, packing.size)


def times(a: Array, b: Array) -> Array:
    """``a @ b`` for stacks, at full precision on accelerators too."""
    return lax.batch_matmul(a, b, precision=lax.Precision.HIGHEST)


def dagger(a: Array) -> Array:
    """The conjugate transpose of each matrix in a stack."""
    a = lax.transpose(a, (0, 2, 1))
    return lax.conj(a) if a.dtype.kind == "c" else a
