# Exported from notebooks/7_jax/06_backend.py
"""The dense kernels on JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense import jax_exponential, jax_powers, jax_spectral
from tenet.dense.backend import Backend, Kernel, get_backend
from tenet.dense.boxes import Plan
from tenet.dense.jax_each import each
from tenet.dense.jax_shuffle import Shuffle, shuffle
from tenet.dense.jax_stacks import (
    arrange,
    equal,
    from_stacks,
    one_each,
    times,
    to_stack,
)
from tenet.dense.numpy_backend import transposed
from tenet.dense.packing import Array, Packing


def dot(a: Array, b: Array) -> Array:
    """``vdot(a, b)`` as a sum, which is accurate on every device."""
    return (a.conj() * b).sum()


@jax.custom_jvp
def norm(flat: Array) -> Array:
    info = np.finfo(flat.dtype)
    big = 2.0 ** int(0.7 * info.maxexp)
    # Unhindered, the compiler may square the scales first, which overflows.
    scaled = lax.optimization_barrier(
        flat * np.array([[1], [1 / big], [big]], info.dtype)
    )
    plain, shrunk, grown = lax.sqrt((scaled.conj() * scaled).real.sum(1))
    large = lax.select(plain < np.inf, plain, shrunk * big)
    return lax.select(plain < 2.0 ** (-0.3 * info.maxexp), grown / big, large)


@norm.defjvp
def norm_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    size = norm(primals[0])
    direction = primals[0] * (1 / jnp.where(size == 0, 1, size))
    return size, jnp.vdot(direction, tangents[0], precision="highest").real


def move(flat: Array, plan: Plan) -> Array:
    sources, targets, weights = (
        plan.table if plan.worth_a_table else plan.make_table()
    )
    if targets is None:
        targets = np.arange(plan.target.size)
    flat = flat.astype(plan.mixing.result_type(flat.dtype))
    return shuffle(
        flat, Shuffle(sources, targets, weights, (flat.size, plan.target.size))
    )


def adjoint(flat: Array, packing: Packing) -> Array:
    index = np.arange(packing.size)
    by = Shuffle(transposed(index, packing), index, None, (flat.size,) * 2)
    return shuffle(flat, by).conj()


def diagonal(values: Array, packing: Packing) -> Array:
    sizes = values.size, packing.size
    return shuffle(
        values, Shuffle(np.arange(values.size), packing.diagonal, None, sizes)
    )


def matmul(a: Array, b: Array, packings: Sequence[Packing]) -> Array:
    dtype, (left, right, result) = jnp.result_type(a, b), packings
    stacks = arrange(
        [(m, n, k) for (m, k), (_, n) in zip(left.shapes, right.shapes)]
    )
    if not stacks:
        return jnp.zeros_like(a, dtype, result.size)
    products = [
        times(
            to_stack(a.astype(dtype), left, stack.seen(0, 2)),
            to_stack(b.astype(dtype), right, stack.seen(2, 1)),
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
        with jax.default_matmul_precision("highest"):
            found = kernel(BACKEND, *matrices, *options)
        return [jnp.atleast_2d(x) for x in found]

    classes = equal(list(zip(*[packing.shapes for packing in packings])))
    stacks, results = list(map(one_each, classes)), []
    found = [
        each(batch, *[to_stack(*pair, stack) for pair in zip(flats, packings)])
        for stack in stacks
    ]
    for arrays in zip(*found):
        shapes = {i: x.shape[1:] for x, c in zip(arrays, classes) for i in c}
        packing = Packing(shapes[i] for i in sorted(shapes))
        results.append(from_stacks(arrays, packing, stacks))
    return results


@jax.custom_jvp
def complement(a: Array) -> Array:
    """The columns that the complete QR of a tall matrix adds."""
    return jnp.linalg.qr(a, "complete")[0][:, a.shape[1] :]


@complement.defjvp
def complement_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    """The complement tilts against Q, and turns as the reflectors make it.

    Where LAPACK skips a reflector that turn is singular, and JAX's own rule
    gives NaN. No function of the null *space* depends on it, so we omit it.
    """
    (q, _), (dq, _) = jax.jvp(jnp.linalg.qr, primals, tangents)
    n, null = q.shape[1], complement(primals[0])
    top = q[:n].conj().T - jnp.eye(n, dtype=q.dtype)
    smooth = jnp.linalg.slogdet(top)[1] > -1
    inverse = smooth * jnp.linalg.inv(
        jnp.where(smooth, top, jnp.eye(n, dtype=q.dtype))
    )
    z = inverse @ q[n:].conj().T
    dz = inverse @ (dq[n:].conj().T - dq[:n].conj().T @ z)
    turn = null.conj().T @ dq @ z - null[:n].conj().T @ dz
    return null, null @ turn - q @ (dq.conj().T @ null)


def qr(a: Array, complete: bool = False) -> tuple[Array, Array]:
    if not a.size:
        return jnp.eye(len(a), len(a) * complete, dtype=a.dtype), a[:0]
    q, r = jnp.linalg.qr(a)
    return jnp.hstack([q, complement(a)]) if complete else q, r


def at_hand(array: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    if isinstance(array, jax.core.Tracer):
        return False
    if isinstance(array, np.ndarray):
        return True
    first, *others = array.devices()
    return not others and first.platform == "cpu"


def dispatched(function: Callable[..., Any], *arrays: int) -> Any:
    """A backend method; the arguments other than `arrays` are static."""
    static = [i for i in range(8) if i not in arrays]
    compiled = functools.cache(
        lambda count: jax.jit(
            function, static_argnums=static[: count - len(arrays)]
        )
    )

    def method(*arguments: Any, **hints: Any) -> Any:
        if not all(
            map(at_hand, jax.tree.leaves([arguments[i] for i in arrays]))
        ):
            return compiled(len(arguments))(*arguments)
        on_host = [
            jax.tree.map(np.asarray, x) if i in arrays else x
            for i, x in enumerate(arguments)
        ]
        by_numpy = getattr(get_backend("numpy"), function.__name__)
        return jax.tree.map(jnp.asarray, by_numpy(*on_host, **hints))

    return staticmethod(method)


class JaxBackend:
    name = "jax"
    xp: Any = jnp

    adjoint = dispatched(adjoint, 0)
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
    qr = staticmethod(qr)
    frozen: Any = staticmethod(lax.stop_gradient)
    eigvals = staticmethod(jnp.linalg.eigvals)

    def is_traced(self, flat: Array) -> bool:
        # An array that spans processes is as unreadable as a tracer.
        return isinstance(flat, jax.core.Tracer) or not getattr(
            flat, "is_fully_addressable", True
        )


BACKEND: Backend = JaxBackend()
