# %% [markdown]
# # Matrix functions on JAX
#
# ## An exponential without a ceiling
#
# JAX's own `expm` squares at most sixteen times and returns NaN beyond that,
# because a loop of unknown length cannot be run backwards. We can use such a
# loop, since we will not ask JAX to reverse it. Before the loop comes Taylor's
# polynomial of degree 19, for a matrix scaled to norm 1.
#
# Many squarings lose the small entries, if $e^A$ is close to 1 and is stored
# as such. So we keep $e^A = C + E$, where $C$ is diagonal with ones and zeros,
# and move a one into $E$ only once that entry has decayed.

# %% tags=["export", "hide-input"] module="tenet.dense.jax_exponential"
"""The matrix exponential on JAX, for any norm, with all derivatives."""

from __future__ import annotations

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.dense.jax_drivers import anywhere, eigh_stack
from tenet.dense.jax_each import each, folded
from tenet.dense.jax_stacks import (
    arrange,
    dagger,
    from_stacks,
    one_each,
    times,
    to_stack,
)
from tenet.dense.packing import Array, Packing
from tenet.dense.powers import on_the_cut


# %% tags=["export"]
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


# %% [markdown]
# The derivative $L(A, E) = \frac{d}{dt}e^{A+tE}$ is linear in $E$, and its
# transpose is $L(A^T,\cdot)$. So reverse mode needs only another *forward*
# pass, which a second primitive can declare. Higher derivatives follow from
#
# $$\exp\begin{pmatrix}A&E\\0&A\end{pmatrix} =
# \begin{pmatrix}e^A&L(A,E)\\0&e^A\end{pmatrix}.$$

# %% tags=["export"]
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


# %%
import scipy.linalg

jax.config.update("jax_enable_x64", True)
stiff = -1e6 * jnp.array([[[1.0, -1], [-1, 1]]])
assert np.isnan(jax.scipy.linalg.expm(stiff)).all()
assert np.allclose(jax.jit(expm_stack)(stiff), 0.5)

a, e = np.random.default_rng(0).normal(size=(2, 1, 4, 4))
gradient = jax.jit(jax.grad(lambda a: jnp.sum(e * expm_stack(a))))(a)
assert np.allclose(gradient[0], scipy.linalg.expm_frechet(a[0].T, e[0])[1])

# %% [markdown]
# ## Powers and logarithms
#
# In the eigenbasis of $A$, the derivative of $f(A)$ multiplies each entry of
# $dA$ by a *divided difference* (the formula of Daleckii and Krein):
#
# $$(df)_{ij} = \frac{f(\lambda_i) - f(\lambda_j)}{\lambda_i - \lambda_j}\,
# (dA)_{ij}.$$
#
# For equal eigenvalues that is simply $f'(\lambda)$. This is what carries the
# off-diagonal tangent of $S$ through $\sqrt S$.

# %% tags=["export"] module="tenet.dense.jax_powers"
"""Powers and logarithms on JAX, with exact derivatives at degeneracy."""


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


# %%
packing, weights = Packing([(3, 3)]), jnp.arange(1.0, 10).reshape(3, 3)


def root(flat: Array) -> Array:
    return jnp.sum(weights.ravel() * power(flat, packing, 0.5))


gradient = jax.jit(jax.grad(root))(np.diag([4.0, 4, 9]).ravel())
sums = np.add.outer([2, 2, 3], [2, 2, 3])  # of the roots
assert np.allclose(gradient.reshape(3, 3), weights / sums)
