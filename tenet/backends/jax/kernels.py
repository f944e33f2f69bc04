# Exported from notebooks/7_jax/11_backend.py
"""The kernels on JAX that have no chapter of their own."""

from __future__ import annotations

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.primitives import with_rule
from tenet.backends.jax.sparse import apply_sparse
from tenet.backends.jax.stacks import from_stacks, times, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.backend import transposed
from tenet.backends.protocol import Backend, Kernel
from tenet.blocks.packing import Array, Packing, spread
from tenet.blocks.plans import Plan, SparseMap
from tenet.blocks.stacks import (
    COLS,
    INNER,
    ROWS,
    arrange,
    group_equal,
    one_per_sheet,
)


def dot(a: Array, b: Array) -> Array:
    """``vdot(a, b)`` as a sum, which is accurate on every device."""
    return (a.conj() * b).sum()


def _scaled_norm(flat: Array) -> Array:
    """The 2-norm, without overflow or underflow."""
    info = np.finfo(flat.dtype)
    big = 2.0 ** int(0.7 * info.maxexp)
    # Unhindered, the compiler may square the scales first, which overflows.
    scales = np.array([[1], [1 / big], [big]], info.dtype)
    scaled = lax.optimization_barrier(flat * scales)
    plain, shrunk, grown = lax.sqrt((scaled.conj() * scaled).real.sum(1))
    large = lax.select(plain < np.inf, plain, shrunk * big)
    return lax.select(plain < 2.0 ** (-0.3 * info.maxexp), grown / big, large)


def norm(flat: Array, nested: bool = False) -> Array:
    """The 2-norm; `nested` inside its own derivative."""

    def rule(primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
        """The norm and its tangent."""
        size = norm(primals[0], nested=True)
        floor = np.finfo(size.dtype).tiny ** 0.5
        floored = jnp.where(size == 0, floor, 0) + size
        slope = dot(primals[0] * (1 / floored), tangents[0]).real
        return floored if nested else size, slope

    return with_rule(_scaled_norm, rule)(flat)


def move(flat: Array, plan: Plan) -> Array:
    """The plan's table, as a sparse matrix."""
    table = plan.table if plan.keeps_table else plan.make_table()
    flat = flat.astype(plan.mixing.result_type(flat.dtype))
    return apply_sparse(flat, table, plan.target.size)


def adjoint(flat: Array, packing: Packing) -> Array:
    """A permutation, and the conjugate."""
    index = np.arange(packing.size)
    matrix = SparseMap(transposed(index, packing), index)
    return apply_sparse(flat, matrix, flat.size).conj()


def diagonal(values: Array, packing: Packing) -> Array:
    """The values, sent to the diagonals."""
    matrix = SparseMap(np.arange(values.size), packing.diagonal)
    return apply_sparse(values, matrix, packing.size)


def scale(flat: Array, packing: Packing, values: Array, axis: int) -> Array:
    """Each entry, times the value of its row or column."""
    sources = spread(np.arange(values.size), packing, axis)
    matrix = SparseMap(sources, np.arange(flat.size))
    return flat * apply_sparse(values, matrix, flat.size)


def matmul(a: Array, b: Array, packings: Sequence[Packing]) -> Array:
    """One batched product for each stack."""
    left, right, result = packings
    stacks = arrange(
        [(m, n, k) for (m, k), (_, n) in zip(left.shapes, right.shapes)]
    )
    if not stacks:
        return jnp.zeros_like(a, shape=result.size)
    products = [
        times(
            to_stack(a, left, stack.spanning(ROWS, INNER)),
            to_stack(b, right, stack.spanning(INNER, COLS)),
        )
        for stack in stacks
    ]
    return from_stacks(products, result, stacks)


def blockwise(
    backend: Backend,
    kernel: Kernel,
    flats: tuple[Array, ...],
    packings: tuple[Packing, ...],
    *options: object,
) -> list[Array]:
    """The kernel, mapped over each group of equal shapes."""

    @jax.vmap
    def batch(*matrices: Array) -> list[Array]:
        """Its results, with vectors as rows."""
        found = kernel(backend, *matrices, *options)
        return [jnp.atleast_2d(x) for x in found]

    classes = group_equal(list(zip(*[packing.shapes for packing in packings])))
    stacks, results = list(map(one_per_sheet, classes)), []
    found = [
        per_matrix(
            batch, *[to_stack(*pair, stack) for pair in zip(flats, packings)]
        )
        for stack in stacks
    ]
    for arrays in zip(*found):
        shapes = {i: x.shape[1:] for x, c in zip(arrays, classes) for i in c}
        packing = Packing(shapes[i] for i in sorted(shapes))
        results.append(from_stacks(arrays, packing, stacks))
    return results
