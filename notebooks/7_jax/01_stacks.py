# %% [markdown]
# # Many blocks, few operations
#
# JAX records a Python function as a graph and compiles it. A loop over forty
# blocks records forty copies of its body, and the compiler spends several
# milliseconds on each operation of each copy. So this part has one aim: *to
# keep the number of operations from growing with the number of blocks*.
#
# ## One operation for every rearrangement
#
# A leg move, an adjoint and the cutting out of blocks are all constant sparse
# matrices acting on the buffer. If each row has few entries, applying one is
# a *gather*: look up, weigh, add.
#
# Reverse-mode differentiation applies the transposed matrix. Left to itself,
# JAX would transpose a gather into a scatter, which is slow to run and takes
# three operations. But we know that the transpose is just another gather, and
# we can say so by defining a [primitive](00_internals.py) of our own.
#
# A row with several entries takes one gather for each, which we call layers.
# Two cases are better served otherwise: long runs of neighbouring entries are
# plain slices, and a matrix with very uneven rows is a scatter after all.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.sparse"
"""A constant sparse matrix as a JAX primitive."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.internals import (
    Arrays,
    Operation,
    define_primitive,
    resized,
)
from tenet.blocks.packing import Array, Indices, Packing, ragged
from tenet.blocks.plans import SparseMap
from tenet.blocks.stacks import Stack, locate, stack_shape

# %% tags=["export"]
ALONG_VECTOR = lax.GatherDimensionNumbers((), (0,), (0,))
LONG_RUN = 2048  # entries for which a slice is worth an operation of its own


def _gather(flat: Array, index: Indices) -> Array:
    """``flat[index]``, but zero where the index is -2."""
    # Unlike -1, the mark -2 cannot look like the start of the run 0, 1, ...
    jumps = np.flatnonzero(np.diff(index) != (index[1:] >= 0)) + 1
    if len(jumps) <= min(len(index) // LONG_RUN, 32):
        runs = [
            jnp.zeros_like(flat, shape=stop - start)
            if index[start] < 0
            else lax.slice(flat, [index[start]], [index[stop - 1] + 1])
            for start, stop in itertools.pairwise([0, *jumps, len(index)])
        ]
        return lax.concatenate(runs, 0)
    at = index.clip(0).astype(np.int32 if flat.size < 2**31 else int)[:, None]
    found = lax.gather(flat, at, ALONG_VECTOR, (1,), mode="promise_in_bounds")
    if index.min() < 0:
        return lax.select(index >= 0, found, lax.full_like(found, 0))
    return found


def _terms_of(flat: Array, matrix: SparseMap, links: Indices) -> Array:
    """What each of these links adds to its target; zero for the link -1."""
    if not (flat.size and links.size and links.max() >= 0):
        return jnp.zeros_like(flat, shape=links.size)
    terms = _gather(flat, np.where(links < 0, -2, matrix.sources[links]))
    if matrix.weighted:
        return terms * matrix.weights[links].astype(flat.dtype)
    return terms


# %% [markdown]
# The matrix is a [`SparseMap`](../2_blocks/05_plans.py), a list of links. We
# sort them into layers, unless the layers would be many or mostly empty.


# %% tags=["export"]
def _is_a_few_slices(matrix: SparseMap, size: int) -> bool:
    """Whether the links form long runs, for a result of this size."""
    jumps = (np.diff(matrix.sources) != 1) | (np.diff(matrix.targets) != 1)
    return 2 * int(jumps.sum()) < min(size // LONG_RUN, 32)


def _multiply(flat: Array, matrix: SparseMap, shape: Sequence[int]) -> Array:
    """``matrix @ flat`` in JAX's own operations."""
    size, targets = shape[0], matrix.targets
    counts = np.bincount(targets, minlength=size)
    layers, links = counts.max(initial=0), np.arange(len(targets))
    dense = layers * size <= 4 * len(targets) + LONG_RUN
    if not (0 < layers <= 8 and (dense or _is_a_few_slices(matrix, size))):
        zeros = jnp.zeros_like(flat, shape=size)
        return zeros.at[targets].add(_terms_of(flat, matrix, links))
    # Layer k holds the k-th link of every target, or -1.
    table = np.full((layers, size), -1)
    if layers == 1:
        table[0, targets] = links
    else:
        table[ragged(counts)[::-1]] = targets.argsort(kind="stable")
    terms = [_terms_of(flat, matrix, layer) for layer in table]
    return functools.reduce(lax.add, terms)


# %% [markdown]
# The product is linear, so a tangent goes through the same matrix, and a
# cotangent through its transpose. That settles all derivatives of all orders.


# %% tags=["export"]
def apply_sparse(flat: Array, matrix: SparseMap, size: int) -> Array:
    """``matrix @ flat``, with `size` entries of the type of `flat`."""
    return sparse_product(flat, matrix=matrix, shape=(size, flat.size))[0]


sparse_product: Operation = define_primitive(
    "tenet_sparse",
    run=lambda x, **params: [_multiply(x, **params)],
    batch=lambda x, **params: [jax.vmap(lambda y: _multiply(y, **params))(x)],
    types=lambda x, matrix, shape: [resized(x, shape[0], x.dtype)],
    jvp=lambda *pair, **params: [sparse_product(*x, **params) for x in pair],
    transpose=lambda cotangents, _, matrix, shape: [
        apply_sparse(cotangents[0], matrix.transposed, shape[1])
    ],
)

# %%
jax.config.update("jax_enable_x64", True)

matrix = SparseMap(*np.array([[2, 0, 1], [0, 0, 3], [10, 20, 30]]))
dense = np.array([[20, 0, 10], [0, 0, 0], [0, 0, 0], [0, 30, 0]])
x = jnp.arange(3.0)
assert np.array_equal(apply_sparse(x, matrix, 4), dense @ x)
assert np.array_equal(jax.jacrev(apply_sparse)(x, matrix, 4), dense)

gradient = jax.jit(jax.grad(lambda x: (apply_sparse(x, matrix, 4) ** 2).sum()))
assert "scatter" not in gradient.lower(x).as_text()

# %% [markdown]
# ## Stacks
#
# For the arithmetic we lay the blocks on [stacks](../6_numpy/05_stacks.py) of
# equally sized sheets. Several blocks may share a sheet, because everything in
# the derivative rules of the next chapter is block diagonal. Cutting a stack
# out of a buffer is a sparse matrix, and so is the way back.

# %% tags=["export"] module="tenet.backends.jax.stacks"
"""The blocks of a JAX buffer as a few stacks of zero-padded sheets."""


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


# %% [markdown]
# Squaring every block now takes the same few operations, whether there are
# three blocks or twenty.

# %%
from tenet.blocks.stacks import arrange


def squared(flat: Array, packing: Packing) -> Array:
    (stack,) = arrange([(n, n, n) for n, _ in packing.shapes])
    sheets = to_stack(flat, packing, stack)
    return from_stacks([times(sheets, sheets)], packing, [stack])


for count in 3, 20:
    packing = Packing([(n, n) for n in range(1, 1 + count)])
    flat = jnp.arange(1.0, 1 + packing.size)
    operations = len(jax.make_jaxpr(squared, 1)(flat, packing).eqns)
    print(f"{count} blocks: {operations} operations")
    assert operations <= 6
    squares = packing.split(squared(flat, packing))
    assert all(map(np.allclose, squares, [a @ a for a in packing.split(flat)]))
