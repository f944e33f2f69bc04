# Exported from notebooks/7_jax/05_functions.py
"""The matrix exponential on JAX, for any norm, with all derivatives."""

from __future__ import annotations

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.dense.jax_each import folded
from tenet.dense.jax_stacks import (
    arrange,
    from_stacks,
    one_each,
    times,
    to_stack,
)
from tenet.dense.packing import Array, Packing


def raw_expm(a: Array) -> Array:
    """The exponential of a stack; JAX can differentiate it only forwards."""
    eye = np.eye(a.shape[2], dtype=a.dtype)
    mean = (abs(lax.stop_gradient(a)) / len(eye)).sum(1).max(1)[:, None, None]
    count = jnp.ceil(jnp.log2(mean) + float(np.log2(len(eye))))
    count = jnp.where(jnp.isfinite(count), count, 0).clip(0).astype(int)
    one = mean - mean + 1  # NaN for a matrix that is not finite
    a = a * jnp.ldexp(one, -(count // 2)) * jnp.ldexp(one, count // 2 - count)

    square = times(a, a)
    powers, fourth = (eye, a, square, times(a, square)), times(square, square)
    terms = [
        [1 / math.factorial(4 * i + j) for j in range(4)] for i in range(5)
    ]
    terms[0][0] = 0  # the leading 1 goes into C
    parts = [sum(c * x for c, x in zip(row, powers)) for row in terms]
    e: Array = parts.pop()
    for part in reversed(parts):
        e = part + times(fourth, e)

    def squared(state: Any) -> Any:
        c, e, left = state
        decayed = c * (abs(jnp.diagonal(e, 0, 1, 2)[:, None] + 1) < 0.5)
        c, e = c - decayed, e + decayed * eye
        e = jnp.where(left > 0, (c + c.mT) * e + times(e, e), e)
        return c, e, left - 1

    start = jnp.ones_like(e[:, :1].real), e, count
    c, e, _ = lax.while_loop(
        lambda state: (state[2] > 0).any(), squared, start
    )
    return e + c * eye


frechet_p = Primitive("tenet_expm_derivative")


def frechet(a: Array, e: Array) -> Array:
    return jax.jvp(raw_expm, (a,), (e,))[1]


def frechet_along_a(da: Array, a: Array, e: Array) -> Array:
    n, zero = a.shape[2], jnp.zeros_like(a)
    size = abs(lax.stop_gradient(e)).max((1, 2), keepdims=True)
    size = jnp.where(size > 0, size, 1)
    both = (
        jnp.block([[a, e / size], [zero, a]]),
        jnp.block([[da, zero], [zero, da]]),
    )
    return size * frechet_p.bind(*both)[:, :n, n:]


def frechet_batched(args: Any, axes: Any) -> tuple[Array, int]:
    return folded(frechet_p.bind, args, axes), 0


frechet_p.def_impl(frechet)
frechet_p.def_abstract_eval(lambda a, e: e)
mlir.register_lowering(frechet_p, mlir.lower_fun(frechet, False))
batching.primitive_batchers[frechet_p] = frechet_batched
ad.defjvp(frechet_p, frechet_along_a, lambda de, a, e: frechet_p.bind(a, de))
ad.primitive_transposes[frechet_p] = lambda y, a, e: (
    None,
    frechet_p.bind(a.mT, ad.instantiate_zeros(y)),
)

expm_stack = jax.custom_jvp(raw_expm)
expm_stack.defjvps(lambda e, _, a: frechet_p.bind(a, e))


def expm(flat: Array, packing: Packing) -> Array:
    if not packing.size:
        return flat
    # Blocks on one sheet would have to share their number of squarings.
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_each)
    results = [expm_stack(to_stack(flat, packing, x)) for x in stacks]
    return from_stacks(results, packing, stacks)
