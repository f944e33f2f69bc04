# %% [markdown]
# # Any function of a spectrum
#
# An entropy, a regularised inverse or a Fermi function acts on the values in
# $S$ or $W$. Taking the diagonal out to compute one drops the [off-diagonal
# tangent](02_rules.py), and at a degeneracy no rule can make up for that. So
# `linalg.funm(t, f)` does the job on the whole matrix, for any `f` that JAX
# can differentiate.
#
# In the eigenbasis of $A$, let $E$ be a small change. Perturbation theory
# gives
#
# $$f(A + E)_{ij} = f(w_i)\,\delta_{ij} + f[w_i, w_j]\,E_{ij}
# + \sum_k f[w_i, w_k, w_j]\,E_{ik}E_{kj} + \dots$$
#
# The brackets are *divided differences*: $f[x, y] = (f(x) - f(y))/(x - y)$,
# and $f[x, z, y] = (f[x, z] - f[z, y])/(x - y)$. At equal arguments they
# become $f'$ and $f''/2$. No eigenvector is differentiated, so nothing is
# singular.
#
# ## When are two values close?
#
# Between close values the quotient is mostly rounding, and the mean of the two
# slopes is better. But what is close depends on $f$. For the exponential,
# $10^{-12}$ and $10^{-15}$ are neighbours, and for the logarithm they are far
# apart. So we ask $f$ itself. The mean slope is good if the two slopes nearly
# agree, and if it explains the change of $f$ to within rounding.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.funm"
"""A user's function of a spectrum on JAX, with two derivatives."""

from __future__ import annotations

import contextlib

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.drivers import Job
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import Arrays, Function, own_settings
from tenet.backends.jax.primitives import matrix_function, with_rule
from tenet.backends.jax.rules import column_sizes
from tenet.backends.jax.spectral import (
    as_matrices,
    columns_of,
    stacks_of,
    to_rows,
)
from tenet.backends.jax.stacks import dagger, from_stacks, times, to_stack
from tenet.blocks.packing import Array, Packing


# %% tags=["export"]
def _are_close(
    w: Array, f: Array, slope: Array, peak: Arrays, share: float
) -> Array:
    """The pairs between which the slope changes by less than this share.

    `peak` has the magnitude of the largest value, and that of f there.
    """
    w, f, slope, (span, height) = lax.stop_gradient((w, f, slope, peak))
    gaps = w - w.mT
    # An f such as exp(w) - 1 has the rounding of its largest value.
    size = abs(f) + abs(f.mT) + height * (abs(gaps) <= share * span)
    error = abs(f - f.mT - gaps * (slope + slope.mT) / 2)
    steepness = abs(slope) + abs(slope.mT) + size / span
    agree = abs(slope - slope.mT) <= share * steepness
    tied = abs(gaps) <= share**1.5 * abs(w)
    return tied | tied.mT | (agree & (error <= share**3 * size))


def _quotient(change: Array, gaps: Array, close: Array, limit: Array) -> Array:
    """``change / gaps``, but the `limit` between close values."""
    return jnp.where(close, limit, change / jnp.where(close, 1, gaps))


def _first_differences(
    w: Array, f: Array, slope: Array, peak: Arrays
) -> Array:
    """``f[w_i, w_j]``, from rows of the values, of f and of f'."""
    close = _are_close(w, f, slope, peak, 2 * np.finfo(w.dtype).eps ** (1 / 3))
    return _quotient(f - f.mT, w - w.mT, close, (slope + slope.mT) / 2)


# %% [markdown]
# Here are both plain formulas and our choice between them, for $e^w$ between 0
# and a value that we vary.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

jax.config.update("jax_enable_x64", True)
gaps = np.geomspace(1e-16, 1, 49)
w = np.stack([0 * gaps, gaps], 1)[:, None]
ours = _first_differences(w, np.exp(w), np.exp(w), (1, np.e))
estimates = {
    "quotient": (np.exp(gaps) - 1) / gaps,
    "mean slope": (np.exp(gaps) + 1) / 2,
    "our choice": ours[:, 0, 1],
}
fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
for (name, found), style in zip(estimates.items(), ("-", "-", "k.")):
    error = abs(found - np.expm1(gaps) / gaps).clip(1e-16)
    ax.loglog(gaps, error, style, label=name)
assert error.max() < 1e-9
ax.set(xlabel="gap", ylabel="error of the divided difference")
ax.legend()
plt.show()

# %% [markdown]
# ## The second order
#
# The sum over $k$ looks as if it needed $n^3$ numbers. But put in the
# definition of $f[w_i, w_k, w_j]$, and it is two matrix products over a gap.
# Where rows $i$ and $j$ of the first differences nearly agree, that quotient
# would be rounding. There we use $f[w_i, w_i, w_k]$, which gives two products
# again. As a [`matrix_function`](05_primitives.py), this term costs nothing
# until somebody takes a second derivative.


# %% tags=["export"]
def _rows_agree(first: Array, share: float) -> Array:
    """The pairs of rows that differ by this share of their size at most."""

    def widen(spread: Array, column: Array) -> tuple[Array, None]:
        """Take one more column into the largest differences of rows."""
        differences = abs(column[:, None] - column[..., None])
        return jnp.maximum(spread, differences), None

    start = jnp.zeros_like(first.real)
    spread, _ = lax.scan(widen, start, jnp.moveaxis(first, 2, 0))
    sizes = column_sizes(first)
    return spread <= share * (sizes + sizes.mT)


def _second_order(*stacks: Array) -> Array:
    """The derivatives of the quadratic term; `second` is the row of f''."""
    w, slope, second, first, span, height, a, *directions = stacks
    if len(directions) != 2:
        return jnp.zeros_like(a)
    share, gaps = np.finfo(w.dtype).eps ** 0.25, w.mT - w
    close = _rows_agree(first, share)
    close &= _are_close(w, slope, second, (span, height / span), 2 * share)
    limit = (2 * second.mT + second) / 6
    f_iij = _quotient(slope.mT - first, gaps, close, limit)
    apart, near = 0, 0
    for x, y in directions, directions[::-1]:
        apart += times(first * x, y) - times(x, first * y)
        near += times(f_iij * x, y) + times(x, f_iij.mT * y)
    return _quotient(apart, gaps, close, near / 2)


# %% [markdown]
# Our series stops there, so a third derivative would be wrong. We pass the
# inputs through an identity that counts how often it is differentiated.


# %% tags=["export"]
def _limit_derivatives(orders: int) -> Function:
    """The identity on some arrays, with only so many derivatives."""

    def rule(primals: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """Pass the tangents on, with one derivative fewer left."""
        if not orders:
            raise NotImplementedError("funm has no third derivative")
        return _limit_derivatives(orders - 1)(*primals), list(tangents)

    return with_rule(lambda *arrays: list(arrays), rule)


# %% [markdown]
# ## The slopes
#
# JAX finds $f'$ and $f''$ for us. Where a slope is infinite, as for a root at
# zero, there is no derivative, and we leave that value out. The formulas hold
# only for an $f$ that treats each value on its own, unlike `w / w.sum()`. We
# check that with an uneven tangent, and make the slopes NaN otherwise.


# %% tags=["export"]
def _expansion(f: Function, w: Array) -> list[Array]:
    """f, f' and f'' at the values."""

    def slope(w: Array) -> Array:
        """f' at each value."""
        return jax.jvp(f, (w,), (jnp.ones_like(w),))[1]

    value, smooth = f(w), jnp.isfinite(lax.stop_gradient(slope(w)))
    w = jnp.where(smooth, w, w[smooth.argmax()])
    first, second = jax.jvp(slope, (w,), (jnp.ones_like(w),))
    uneven = np.exp(1j * np.arange(1, 1 + w.size))
    uneven = (uneven if w.dtype.kind == "c" else uneven.real).astype(w.dtype)
    error = abs(jax.jvp(f, (w,), (uneven,))[1] - uneven * first)
    steepness = abs(first).max() + abs(value).max() / abs(w).max()
    limit = np.finfo(w.dtype).eps ** 0.5 * steepness
    flag = jnp.where((error > limit).any(), np.nan, 0).astype(w.dtype)
    return [value, *[jnp.where(smooth, x, 0) + flag for x in (first, second)]]


# %% [markdown]
# `f` gets real values, unless the tensor is diagonal with complex entries.
# While JAX traces we cannot know which, so we also try `f` on complex values,
# and choose when the program runs. The caller gives us the `hermitian` part of
# the tensor, or NaN if the tensor is far from that.


# %% tags=["export"]
def _real_or_complex_expansion(f: Function, w: Array) -> list[Array]:
    """The `_expansion` at values that may or may not be real."""
    if w.dtype.kind != "c":
        return _expansion(f, w)
    is_real = (w.imag == 0).all()
    real = _expansion(f, jnp.where(is_real, w.real, abs(w)))
    other: Arrays = [np.nan] * 3
    with contextlib.suppress(TypeError, ValueError):  # f is for reals only
        other = _expansion(f, jnp.where(is_real, 1 + 1j, w))
    return [jnp.where(is_real, x, y) for x, y in zip(real, other)]


def _eigenbasis(
    flat: Array, hermitian: Array, packing: Packing
) -> tuple[Array, Array]:
    """The values and vectors of `flat` if diagonal, or else of `hermitian`."""
    eye = np.zeros(packing.size, flat.dtype)
    eye[packing.diagonal] = 1
    is_diagonal = ((flat == 0) | (eye == 1)).all() & jnp.isfinite(flat).all()
    w, v = factorize(hermitian, job=Job("eigh", packing))
    diagonal = flat[packing.diagonal]
    diagonal = jnp.where(jnp.isfinite(w), diagonal.real, diagonal)
    w = jnp.where(is_diagonal, diagonal, w)
    return w, jnp.where(is_diagonal, eye, v)


# %% [markdown]
# ## The whole function
#
# We write the series as it stands, with $E$ the difference between the matrix
# and a copy of it that has no derivative. That is zero, but its tangent is
# not. Whatever else `f` depends on, such as a temperature, JAX differentiates
# in the ordinary way.

# %% tags=["export"]
# Zero in value, even where a slope is NaN.
linear_term: Function = with_rule(
    lambda _, e: jnp.zeros_like(e),
    lambda x, dx: (linear_term(*x), jax.jvp(jnp.multiply, x, dx)[1]),
)


@own_settings()
def funm(
    flat: Array, hermitian: Array, packing: Packing, f: Function
) -> Array:
    """See `Backend.traced_funm`."""
    frozen = lax.stop_gradient(flat)
    w, v = _eigenbasis(frozen, lax.stop_gradient(hermitian), packing)
    terms = _real_or_complex_expansion(f, w)
    change, *terms = _limit_derivatives(2)(flat - frozen, *terms)
    dtype = jnp.result_type(flat, terms[0])
    stacks, results = stacks_of(packing), []
    sizes = tuple(n for n, _ in packing.shapes)
    peak = [abs(lax.stop_gradient(x)[abs(w).argmax()]) for x in (w, terms[0])]
    for stack in stacks:
        basis = to_stack(v.astype(dtype), packing, stack)
        e = dagger(basis) @ to_stack(change, packing, stack) @ basis
        row = to_rows(w, packing, stack)
        value, slope, second = (to_rows(x, packing, stack) for x in terms)
        first = _first_differences(row, value, slope, peak)
        first = jnp.where(columns_of(stack, packing, sizes).together, first, 0)
        hints = [row, slope, second, first]
        hints += [jnp.full((len(e), 1, 1), x) for x in peak]
        series = as_matrices(value, dtype) + linear_term(first, e)
        series += matrix_function(_second_order, e, hints)
        results.append(basis @ series @ dagger(basis))
    return from_stacks(results, packing, stacks)


# %% [markdown]
# The entropy $-\operatorname{tr}\rho\ln\rho$ of a maximally mixed state is at
# its top, and all its values are equal. Its curvature along a traceless $E$ is
# $-n\operatorname{tr}E^2$, and most of that comes from off the diagonal.

# %%
packing, step = Packing([(3, 3)]), np.array([1.0, 2, 3, 2, 0, 4, 3, 4, -1])


def entropy(x: Array) -> Array:
    rho = np.eye(3).ravel() / 3 + x * step
    return funm(rho, rho, packing, lambda p: -p * jnp.log(p))[::4].sum()


curvature = jax.jit(jax.hessian(entropy))(0.0)
print(f"curvature {curvature:.6f}, exactly {-3 * step @ step:.0f}")
assert np.isclose(curvature, -3 * step @ step, rtol=1e-12)

# %% [markdown]
# ## Exercises
#
# 1. What are the first divided differences of $f(w) = w^2$? Check that they
#    give the derivative $WE + EW$.

# %% tags=["hide-cell"]
w = np.array([[[1.0, 1, 1e-9, -3]]])
assert np.allclose(_first_differences(w, w * w, 2 * w, (3, 9)), w + w.mT)
