# %% [markdown]
# # The derivative of an SVD
#
# Optimising a tensor network by gradient descent means differentiating through
# its SVDs. The textbook rule divides by differences of singular values, and
# physical spectra are full of equal ones. The usual patch makes the result
# finite. This chapter makes it *right*.
#
# ## First-order perturbation theory
#
# Differentiate $A = USV^\dagger$. Since $U$ and $V$ stay unitary, they can
# only rotate: $dU = U\Omega_U$ and $dV = V\Omega_V$, with anti-Hermitian
# $\Omega$. In the basis of the singular vectors,
#
# $$P \equiv U^\dagger\, dA\, V = \Omega_U S + dS - S\,\Omega_V .$$
#
# Write $\Omega_U = X + Y$ and $\Omega_V = X - Y$, so that $X$ turns the two
# bases together and $Y$ turns them against each other. The Hermitian part $H$
# and anti-Hermitian part $K$ of $P$ then separate:
#
# $$H = XS - SX + dS,\qquad K = YS + SY .$$
#
# If $dS$ is to be diagonal, we must take
#
# $$X_{ij} = \frac{H_{ij}}{\sigma_j - \sigma_i},\qquad
# Y_{ij} = \frac{K_{ij}}{\sigma_i + \sigma_j}.$$
#
# ## Who asked for a diagonal?
#
# When $\sigma_i = \sigma_j$, the first formula calls for an infinite rotation.
# It is not wrong: a tiny perturbation really does pick a new basis in a
# degenerate subspace. But nothing physical depends on that basis. The infinity
# is there to be multiplied by a zero, and what survives is $H_{ij}$.
# *Broadening* replaces $1/x$ by $x/(x^2+\epsilon)$. That gives $0\cdot 0$, and
# so drops $H_{ij}$ from the gradient.
#
# The equation has a better solution. Rotate nothing, and let $S$ leave the
# diagonal:
#
# $$X_{ij} = 0,\qquad dS_{ij} = H_{ij}\qquad(\sigma_i\approx\sigma_j).$$
#
# This solves the same equation *exactly*, whatever the gap. It is the true
# derivative of a decomposition in which $S$ is block diagonal, and any
# quantity that does not care about the basis on the bond cannot tell the two
# apart. So the tolerance that decides "$\approx$" introduces no error. It only
# has to keep $1/\text{gap}$ from amplifying rounding, and the square root of
# the machine epsilon does that.
#
# One pair must never be treated so: a kept value and a discarded one. Their
# rotation changes the kept subspace, which is physical. Only if they differ by
# mere rounding, the `floor` below, is there no derivative left to protect.
#
# The rules act on [stacks](01_stacks.py), so a sheet may hold several blocks.
# Values of different blocks never mix, and each block has its own floor.

# %% tags=["export", "hide-input"] module="tenet.dense.jax_rules"
"""Exact derivatives of the SVD and of eigh, degenerate or not.

Everything acts on zero-padded stacks. `s` is a stack of matrices whose
values are diagonal, though their tangents need not be.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense.jax_stacks import dagger, times
from tenet.dense.packing import Array, Matrix


# %% tags=["export"]
class Columns(NamedTuple):
    """Facts about each value on each sheet.

    `block` numbers the blocks from 1, and `excess` is their rows minus
    their columns. All three are 0 on the padding.
    """

    block: Matrix
    kept: Matrix
    excess: Matrix


def pairs(row: Array) -> tuple[Array, Array]:
    """``row[i]`` and ``row[j]``, for each entry (i, j) of each sheet."""
    shape = *row.shape, row.shape[1]
    down, across = (lax.broadcast_in_dim(row, shape, (0, k)) for k in (1, 2))
    return down, across


def neighbours(values: Array, columns: Columns) -> tuple[Array, Array]:
    """Which pairs of values count as equal, and the level of rounding."""
    info, (x, y) = np.finfo(values.dtype), pairs(values)
    larger, zero = lax.max(abs(x), abs(y)), lax.full_like(x, 0)
    together = lax.eq(*pairs(columns.block))
    largest = lax.select(together, larger, zero).max(1, keepdims=True)
    floor = 4 * info.eps * largest + info.tiny
    same_side = lax.eq(*pairs(columns.kept))
    tolerance = lax.select(same_side, info.eps**0.5 * larger, zero)
    return ~together | (abs(y - x) <= tolerance + floor), floor


# %% [markdown]
# Dividing entry by entry solves those equations only while $S$ is diagonal.
# For a *second* derivative we differentiate the rule itself, and there $S$
# does move off the diagonal. So we hand JAX the equation along with its
# solution. A first derivative never evaluates the equation; a second one
# differentiates it, and comes out right as well.


# %% tags=["export"]
def solve(
    equation: Callable[[Array], Array],
    target: Array,
    divisors: Array,
    skip: Array,
) -> Array:
    """The x with ``equation(x) = target``, but zero wherever `skip` holds."""
    inverse = jnp.where(skip, 0, 1 / jnp.where(skip, 1, divisors))
    return lax.custom_linear_solve(
        lambda x: jnp.where(skip, x, equation(x)),
        target,
        solve=lambda _, b: inverse * b,
        transpose_solve=lambda _, b: inverse * b,
    )


def rotation(s: Array, values: Array, h: Array, same: Array) -> Array:
    """The X with ``X S - S X = H`` between unequal values."""
    gaps = values[:, None, :] - values[:, :, None]
    return solve(lambda x: times(x, s) - times(s, x), h, gaps, same)


# %% [markdown]
# Two details remain. If both values vanish, $Y$ has the same trouble as $X$
# had, and the same cure. And the $U$ of a tall matrix can also tilt out of its
# own span, by $Z = (dA\,V - UP)\,S^{-1}$; likewise the $V$ of a wide one.
# Where a value is exactly zero that tilt has no derivative, and we leave it
# out.


# %% tags=["export"]
def svd_tangents(
    factors: tuple[Array, Array, Array],
    values: Array,
    da: Array,
    columns: Columns,
) -> tuple[Array, Array, Array]:
    """dU, dS and dVh."""
    (u, s, vh), excess = factors, columns.excess
    same, floor = neighbours(values, columns)
    sums = values[:, None, :] + values[:, :, None]
    null = sums <= floor

    da_v = times(da, dagger(vh))
    p = times(dagger(u), da_v)
    h = 0.5 * (p + dagger(p))
    x = rotation(s, values, h, same)
    y = solve(lambda y: times(y, s) + times(s, y), p - h, sums, null)
    du, dvh = times(u, x + y), times(y - x, vh)

    def tilt(outside: Array, possible: Matrix) -> Array:
        row = values[:, None, :]
        zero = (
            row <= np.finfo(row.dtype).eps * floor + np.finfo(row.dtype).tiny
        )
        return solve(
            lambda z: times(z, s),
            outside,
            row,
            zero | ~possible[:, None],
        )

    if (excess > 0).any():
        du += tilt(da_v - times(u, p), excess > 0)
    if (excess < 0).any():
        outside = times(dagger(u), da) - times(p, vh)
        dvh += dagger(tilt(dagger(outside), excess < 0))
    return du, jnp.where(null, p, jnp.where(same, h, 0)), dvh


def eigh_tangents(
    factors: tuple[Array, Array], values: Array, da: Array, columns: Columns
) -> tuple[Array, Array]:
    """dW and dV for a Hermitian `da`: the rule of the SVD, without Y."""
    w, v = factors
    same, _ = neighbours(values, columns)
    h = times(dagger(v), times(da, v))
    return jnp.where(same, h, 0), times(v, rotation(w, values, h, same))


# %% [markdown]
# The product rule must give back the perturbation that we put in. It does, on
# a tall complex matrix with a threefold singular value.

# %%
jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)


def random(*shape: int) -> Matrix:
    return rng.normal(size=(1, *shape)) + 1j * rng.normal(size=(1, *shape))


u, vh = np.linalg.qr(random(6, 4))[0], np.linalg.qr(random(4, 4))[0]
values, da = np.array([[5.0, 2, 2, 2]]), random(6, 4)
s = values * np.eye(4, dtype=complex)[None]
columns = Columns(*[np.full((1, 4), x) for x in (1, True, 2)])
du, ds, dvh = svd_tangents((u, s, vh), values, da, columns)
assert np.allclose(du @ s @ vh + u @ ds @ vh + u @ s @ dvh, da)
assert np.allclose(dagger(u) @ du, -dagger(du) @ u)  # u stays an isometry

# %% [markdown]
# Here is $|dS|$: diagonal for the lone value, and a full Hermitian block for
# the degenerate three. Note that the block is *complex*, although singular
# values are real. A real $S$ could not carry this tangent, a point that will
# come back.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

assert not ds[0, 0, 1:].any() and abs(ds[0, 1, 2].imag) > 0.01
fig, ax = plt.subplots(figsize=(3, 3), layout="constrained")
ax.imshow(abs(ds[0]), cmap="Blues")
ax.set_xticks(range(4), values[0])
ax.set_yticks(range(4), values[0])
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Show that the diagonal of $dS$ is still the derivative of
#    $\operatorname{tr}S$, the nuclear norm.

# %% tags=["hide-cell"]
a, step = (u @ s @ vh)[0], 1e-6 * da[0]
change = np.linalg.norm(a + step, "nuc") - np.linalg.norm(a - step, "nuc")
assert np.isclose(np.trace(ds[0]), change / 2e-6)

# %% [markdown]
# 2. The threefold value splits under the perturbation. Find the rates from
#    $dS$.

# %% tags=["hide-cell"]
# Degenerate perturbation theory: they are the eigenvalues of the block.
rates = (np.linalg.svd(a + step, compute_uv=False)[1:] - 2) / 1e-6
assert np.allclose(np.linalg.eigvalsh(ds[0, 1:, 1:])[::-1], rates, atol=1e-4)
