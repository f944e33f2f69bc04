# Exported from notebooks/7_jax/11_backend.py
"""The dense kernels on JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax import expm as jax_exponential
from tenet.backends.jax import funm as jax_funm
from tenet.backends.jax import powers as jax_powers
from tenet.backends.jax import qr as jax_qr
from tenet.backends.jax import spectral as jax_spectral
from tenet.backends.jax.internals import is_tracer, own_settings
from tenet.backends.jax.primitives import with_rule
from tenet.backends.jax.sparse import apply_sparse
from tenet.backends.jax.stacks import from_stacks, times, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.backend import transposed
from tenet.backends.protocol import Kernel, TracingBackend, get_backend
from tenet.blocks.packing import Array, Packing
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


def scaled_norm(flat: Array) -> Array:
    """The 2-norm, without overflow or underflow."""
    info = np.finfo(flat.dtype)
    big = 2.0 ** int(0.7 * info.maxexp)
    # Unhindered, the compiler may square the scales first, which overflows.
    scaled = lax.optimization_barrier(
        flat * np.array([[1], [1 / big], [big]], info.dtype)
    )
    plain, shrunk, grown = lax.sqrt((scaled.conj() * scaled).real.sum(1))
    large = lax.select(plain < np.inf, plain, shrunk * big)
    return lax.select(plain < 2.0 ** (-0.3 * info.maxexp), grown / big, large)


def norm(flat: Array, nested: bool = False) -> Array:
    """The 2-norm; `nested` inside its own derivative."""

    def rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
        size = norm(primals[0], nested=True)
        floored = (
            jnp.where(size == 0, np.finfo(size.dtype).tiny ** 0.5, 0) + size
        )
        slope = dot(primals[0] * (1 / floored), tangents[0]).real
        return floored if nested else size, slope

    return with_rule(scaled_norm, rule)(flat)


def move(flat: Array, plan: Plan) -> Array:
    table = plan.table if plan.keeps_table else plan.make_table()
    flat = flat.astype(plan.mixing.result_type(flat.dtype))
    return apply_sparse(flat, table, plan.target.size)


def adjoint(flat: Array, packing: Packing) -> Array:
    index = np.arange(packing.size)
    matrix = SparseMap(transposed(index, packing), index)
    return apply_sparse(flat, matrix, flat.size).conj()


def diagonal(values: Array, packing: Packing) -> Array:
    matrix = SparseMap(np.arange(values.size), packing.diagonal)
    return apply_sparse(values, matrix, packing.size)


def matmul(a: Array, b: Array, packings: Sequence[Packing]) -> Array:
    dtype, (left, right, result) = jnp.result_type(a, b), packings
    stacks = arrange(
        [(m, n, k) for (m, k), (_, n) in zip(left.shapes, right.shapes)]
    )
    if not stacks:
        return jnp.zeros_like(a, dtype, result.size)
    products = [
        times(
            to_stack(a.astype(dtype), left, stack.spanning(ROWS, INNER)),
            to_stack(b.astype(dtype), right, stack.spanning(INNER, COLS)),
        )
        for stack in stacks
    ]
    return from_stacks(products, result, stacks)


def blockwise(
    kernel: Kernel,
    flats: tuple[Array, ...],
    packings: tuple[Packing, ...],
    *options: Any,
) -> list[Array]:
    @jax.vmap
    def batch(*matrices: Array) -> list[Array]:
        found = kernel(BACKEND, *matrices, *options)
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


def at_hand(array: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    if is_tracer(array):
        return False
    if isinstance(array, np.ndarray):
        return True
    first, *others = array.devices()
    return not others and first.platform == "cpu"


def beside(flat: Array, *others: Array) -> Array:
    """A NumPy array on the device to which one of the `others` is bound."""
    for other in others:
        concrete = not (isinstance(other, np.ndarray) or is_tracer(other))
        if concrete and other.committed and len(other.devices()) == 1:
            return jax.device_put(flat, *other.devices())
    return jnp.asarray(flat)


def dispatched(function: Callable[..., Any], *arrays: int) -> Any:
    """A backend method; the arguments other than `arrays` are static."""
    static = [i for i in range(8) if i not in arrays]
    compiled = functools.cache(
        lambda count: jax.jit(
            own_settings()(function),
            static_argnums=static[: count - len(arrays)],
        )
    )

    def method(*arguments: Any, **hints: Any) -> Any:
        given = jax.tree.leaves([arguments[i] for i in arrays])
        if not all(map(at_hand, given)):
            return compiled(len(arguments))(*arguments)
        on_host = [
            jax.tree.map(np.asarray, x) if i in arrays else x
            for i, x in enumerate(arguments)
        ]
        by_numpy = getattr(get_backend("numpy"), function.__name__)
        found = by_numpy(*on_host, **hints)
        return jax.tree.map(lambda x: beside(x, *given), found)

    return staticmethod(method)


class JaxBackend:
    name = "jax"
    xp: Any = jnp

    adjoint = dispatched(adjoint, 0)
    basis_free_svd = dispatched(jax_spectral.basis_free_svd, 0)
    blockwise = dispatched(blockwise, 1)
    diagonal = dispatched(diagonal, 0)
    dot = dispatched(dot, 0, 1)
    eigh = dispatched(jax_spectral.eigh, 0)
    expm = dispatched(jax_exponential.expm, 0)
    matmul = dispatched(matmul, 0, 1)
    move = dispatched(move, 0)
    norm = dispatched(norm, 0)
    power = dispatched(jax_powers.power, 0)
    svd = dispatched(jax_spectral.svd, 0)
    qr = staticmethod(jax_qr.qr)
    funm = staticmethod(jax_funm.funm)
    beside: Any = staticmethod(beside)
    frozen: Any = staticmethod(lax.stop_gradient)
    eigvals = staticmethod(jnp.linalg.eigvals)

    def is_traced(self, flat: Array) -> bool:
        # An array that spans processes is as unreadable as a tracer.
        return is_tracer(flat) or not getattr(
            flat, "is_fully_addressable", True
        )


BACKEND: TracingBackend = JaxBackend()
