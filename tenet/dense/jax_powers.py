# Exported from notebooks/7_jax/05_functions.py
"""Powers and logarithms on JAX, with exact derivatives at degeneracy."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense.jax_drivers import anywhere, eigh_stack
from tenet.dense.jax_each import each
from tenet.dense.jax_stacks import (
    arrange,
    dagger,
    from_stacks,
    one_each,
    to_stack,
)
from tenet.dense.packing import Array, Packing
from tenet.dense.powers import on_the_cut


@jax.custom_jvp
def eigensystem(a: Array) -> Any:
    """Complex values (as rows), vectors, and the inverse of the vectors."""

    def hermitian(a: Array) -> Any:
        w, v = eigh_stack(0.5 * a + 0.5 * dagger(a), by_size=False)
        return w + 0j, v + 0j, dagger(v) + 0j

    def general(a: Array) -> Any:
        w, v = jnp.linalg.eig(a)
        return w[:, None], v, jnp.linalg.inv(v)

    sizes = abs(a).max((1, 2), keepdims=True)
    skew = abs(a - dagger(a)) > 50 * np.finfo(a.dtype).eps * sizes
    return lax.cond(anywhere(skew.any()), general, hermitian, a)


@eigensystem.defjvp
def eigensystem_jvp(primals: Any, tangents: Any) -> Any:
    # Only second derivatives get here; at equal eigenvalues they are NaN.
    w, v, inverse = found = eigensystem(primals[0])
    p, eye = inverse @ tangents[0] @ v, np.eye(v.shape[2], dtype=v.dtype)
    turn = p * ((1 - eye) / (w - w.mT + eye))
    return found, ((p * eye).sum(1, keepdims=True), v @ turn, -turn @ inverse)


def scalar_function(w: Array, noise: Array, exponent: float | None) -> Any:
    """The eigenvalues without negative noise, f of them, and f' of them."""
    w = jnp.where(on_the_cut(w), w.real, w)
    zero = (abs(w) <= noise) & (w.real <= 0)
    safe = jnp.where(zero, 1, w)
    if exponent is None:
        f, slope, at_zero = jnp.log(safe), 1 / safe, np.nan
    else:
        f = safe**exponent
        slope, at_zero = exponent * f / safe, 0 if exponent > 0 else np.nan
    return w * ~zero, jnp.where(zero, at_zero, f), jnp.where(zero, 0, slope)


def like(a: Array, result: Array) -> Array:
    return result if a.dtype.kind == "c" else result.real


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def power_stack(a: Array, noise: Array, exponent: float | None) -> Array:
    w, v, inverse = each(eigensystem, a)
    result = v * scalar_function(w, noise, exponent)[1] @ inverse
    # NaN for a map near a Jordan block, or a real one with a complex result.
    root = np.finfo(a.dtype).eps ** 0.5
    wrong = abs(inverse).max((1, 2)) * root > 0.1
    if a.dtype.kind != "c":
        wrong |= abs(result.imag).max((1, 2)) > root * abs(result).max((1, 2))
    return jnp.where(wrong[:, None, None], np.nan, like(a, result))


@power_stack.defjvp
def power_jvp(exponent: float | None, primals: Any, tangents: Any) -> Any:
    a, noise = primals
    w, v, inverse = each(eigensystem, a)
    w, f, slope = scalar_function(w, noise, exponent)
    close = abs(w - w.mT) <= np.finfo(a.dtype).eps ** (1 / 3) * abs(w)
    ratios = (f - f.mT) / jnp.where(close, 1, w - w.mT)
    divided = jnp.where(close, (slope + slope.mT) / 2, ratios)
    result = power_stack(a, noise, exponent)
    tangent = (
        v @ ((divided + 0 * result) * (inverse @ tangents[0] @ v)) @ inverse
    )
    return result, like(a, tangent)


def power(flat: Array, packing: Packing, exponent: float | None) -> Array:
    if not packing.size:
        return flat
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_each)
    largest = abs(lax.stop_gradient(flat)).max()
    noise = 8 * np.finfo(flat.dtype).eps * max(packing.shapes)[0] * largest
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    results = []
    for stack in stacks:
        a = to_stack(flat, packing, stack)
        # Zero has no logarithm, so pad with harmless, distinct values.
        index = np.arange(a.shape[2])
        padding = index >= np.array(
            [packing.shapes[i][:1] for i in stack.members]
        )
        pad = (padding * (1 + index / np.pi / len(index)))[:, None] * np.eye(
            len(index)
        )
        size = abs(lax.stop_gradient(a)).max((1, 2), keepdims=True)
        a = a + pad.astype(a.dtype) * jnp.where(size > 0, size, 1)
        with jax.default_matmul_precision("highest"):
            results.append(power_stack(a, noise, exponent))
    return from_stacks(results, packing, stacks) + 0 * largest
