# Exported from notebooks/7_jax/01_stacks.py
"""A constant sparse matrix as a JAX primitive."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.internals import Operation, define_primitive, resized
from tenet.blocks.packing import Array, Indices, ragged
from tenet.blocks.plans import SparseMap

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
