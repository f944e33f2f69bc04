# %% [markdown]
# # An exponential without a ceiling
#
# JAX's own `expm` squares at most sixteen times and returns NaN beyond that,
# because a loop of unknown length cannot be run backwards. We can use such a
# loop, since we will not ask JAX to reverse it. Before the loop comes Taylor's
# polynomial of degree 19, for a matrix scaled to norm 1.
#
# Many squarings lose the small entries, if $e^A$ is close to 1 and is stored
# as such. So we keep $e^A = C + E$, where $C$ is diagonal with ones and zeros,
# and move a one into $E$ only once that entry has decayed.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.expm"
"""The matrix exponential on JAX, for any norm, with all derivatives."""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.primitives import matrix_function
from tenet.backends.jax.stacks import from_stacks, times, to_stack
from tenet.blocks.packing import Array, Packing
from tenet.blocks.stacks import arrange, one_per_sheet


# %% tags=["export"]
def _raw_expm(a: Array) -> Array:
    """The exponential of a stack; JAX can differentiate it only forwards."""
    eye = np.eye(a.shape[2], dtype=a.dtype)
    mean = (abs(lax.stop_gradient(a)) / len(eye)).sum(1).max(1)[:, None, None]
    count = jnp.ceil(jnp.log2(mean) + float(np.log2(len(eye))))
    count = jnp.where(jnp.isfinite(count), count, 0).clip(0).astype(int)
    one = mean - mean + 1  # NaN for a matrix that is not finite
    a = a * jnp.ldexp(one, -(count // 2)) * jnp.ldexp(one, count // 2 - count)

    square = times(a, a)
    powers, fourth = (eye, a, square, times(a, square)), times(square, square)
    terms = [1 / math.factorial(k) for k in range(20)]
    terms[0] = 0  # the leading 1 goes into C
    rows = [terms[k : k + 4] for k in range(0, 20, 4)]
    parts = [sum(c * x for c, x in zip(row, powers)) for row in rows]
    e: Array = parts.pop()
    for part in reversed(parts):
        e = part + times(fourth, e)

    def squared(state: Arrays) -> tuple[Array, Array, Array]:
        """Square each C + E that has squarings left."""
        c, e, left = state
        decayed = c * (abs(jnp.diagonal(e, 0, 1, 2)[:, None] + 1) < 0.5)
        c, e = c - decayed, e + decayed * eye
        e = jnp.where(left > 0, (c + c.mT) * e + times(e, e), e)
        return c, e, left - 1

    start = jnp.ones_like(e[:, :1].real), e, count
    c, e, _ = lax.while_loop(lambda x: (x[2] > 0).any(), squared, start)
    return e + c * eye


# %% [markdown]
# Forward mode has no trouble with such a loop. So we can evaluate the
# derivative along any number of directions, and that is all that
# [`matrix_function`](05_primitives.py) asks for.


# %% tags=["export"]
@jax.jit
def _expm_derivative(a: Array, *directions: Array) -> Array:
    """The exponential, differentiated once along each of the directions."""
    if not directions:
        return _raw_expm(a)
    first, *rest = directions
    return jax.jvp(lambda a: _expm_derivative(a, *rest), [a], [first])[1]


expm_stack = functools.partial(matrix_function, _expm_derivative)


def expm(flat: Array, packing: Packing) -> Array:
    """See `Backend.expm`."""
    if not packing.size:
        return flat
    # Blocks on one sheet would have to share their number of squarings.
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_per_sheet)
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
# ## Exercises
#
# 1. The derivative along $E$ is also a corner of the exponential of
#    $\begin{pmatrix}A&E\\0&A\end{pmatrix}$. Which corner?

# %% tags=["hide-cell"]
# The upper right one. The next chapter is built on this.
doubled = np.block([[a, e], [0 * a, a]])
assert np.allclose(expm_stack(doubled)[:, :4, 4:], _expm_derivative(a, e))
