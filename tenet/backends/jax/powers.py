# Exported from notebooks/7_jax/09_powers.py
"""Powers and logarithms on JAX, with derivatives of every order."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular

from tenet.backends.jax.drivers import Job, any_in_batch
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import Arrays, Function
from tenet.backends.jax.primitives import matrix_function
from tenet.backends.jax.rules import anti_hermitian
from tenet.backends.jax.stacks import dagger, from_stacks, to_stack
from tenet.backends.jax.triangles import (
    normalised,
    triangular_derivative,
    triangular_power,
)
from tenet.backends.jax.unbatched import per_matrix
from tenet.blocks.packing import Array, Packing
from tenet.blocks.stacks import arrange, one_per_sheet
from tenet.cache import cached
from tenet.dense.powers import NOISE, on_the_cut


def _schur(a: Array) -> tuple[Array, Array]:
    """``a = q @ t @ q†``, for a complex matrix with entries up to 1."""

    def by_eigenvectors(a: Array) -> Arrays:
        """t and q from the eigenvectors, or NaN if t is no triangle."""
        q = jnp.linalg.qr(jnp.linalg.eig(a)[1])[0]
        t = q.conj().T @ a @ q
        error = abs(jnp.tril(t, -1)).max()
        good = error <= np.finfo(a.dtype).eps ** 0.5
        return [jnp.where(good, jnp.triu(t), np.nan), q]

    t, q = lax.platform_dependent(
        a,
        cpu=lambda a: list(lax.linalg.schur(a)),
        tpu=lambda a: [a * np.nan, a],
        default=by_eigenvectors,
    )
    return t, q


def _factorize_square(method: str, a: Array) -> list[Array]:
    """The "svd" or "eigh" of square matrices, with the values as rows."""
    *batch, n, _ = a.shape
    job = Job(method, Packing([(n, n)]))
    found = factorize(a.reshape(*batch, n * n), job=job)
    return [x.reshape(*batch, x.shape[-1] // n, n) for x in found]


def _split_schur(a: Array, noise: Array) -> tuple[Array, Array, Array]:
    """``a = basis @ t @ inverse``; values up to `noise` give zeros in t."""
    _, s, vh = _factorize_square("svd", a)
    v, null = vh[::-1].conj().T, s[:, ::-1] <= noise
    t, q = _schur(jnp.where(null, 0, v.conj().T @ a @ v))
    eye, v = jnp.eye(len(a), dtype=a.dtype), v @ q
    regular = jnp.where(null | null.T, eye, t)
    rows = jnp.where(null.T & ~null, t, 0)
    shear = solve_triangular(regular, rows.T, trans="T").T
    shear = jnp.where(null.any(), shear, 0)
    exists = abs(shear).max() <= 0.1 / np.finfo(a.dtype).eps ** 0.5
    t = jnp.where(exists, jnp.where(null | null.T, 0, t), np.nan)
    return v @ (eye + shear), t, (eye - shear) @ v.conj().T


def _singular_derivative(
    t: Array, directions: list[Array], exponent: float
) -> Array:
    """`triangular_derivative`, where some rows and columns may be zero."""
    null = t.diagonal() == 0
    both = null & null[:, None]
    rest = [jnp.where(both, 0, e) for e in directions]
    found = jnp.where(both, 0, triangular_derivative(t, rest, exponent))
    if len(directions) > 2:
        return jnp.where(null.any(), np.nan, found)
    if len(directions) == 2:
        weights = triangular_power(t + jnp.diag(null), exponent - 2)
        weights = jnp.where(both | ~null.any(), 0, weights)
        for x, y in directions, directions[::-1]:
            found += (both * x) @ y @ weights + weights @ x @ (both * y)
            found += both * (x @ weights @ y)
    return found


def _by_triangle(
    exponent: float | None, noise: Array, a: Array, *directions: Array
) -> Array:
    """One derivative of the power of any one matrix."""
    unit, size = normalised(a + 0j)
    (below, above), allows_zeros = noise[0] / size, (exponent or 0) > 0
    if allows_zeros:
        basis, t, inverse = _split_schur(unit, above)
    else:
        t, basis = _schur(unit)
        inverse = basis.conj().T
    w = t.diagonal()
    tiny = on_the_cut(w) & (abs(w) <= below)
    failed = (on_the_cut(w) & ~tiny).any() & (a.dtype.kind != "c")
    failed |= ((w == 0) | tiny).any() & (not allows_zeros)
    eye = jnp.eye(len(a), dtype=t.dtype)
    t = jnp.where(failed, eye, t - 2 * jnp.diag(w * tiny))
    turned = [inverse @ e @ basis * (1 / size) for e in directions]
    if exponent and allows_zeros:
        found = _singular_derivative(t, turned, exponent)
    else:
        found = triangular_derivative(t, turned, exponent)
    if exponent is not None:
        found *= size**exponent
    elif not directions:
        found += jnp.log(size) * eye
    return jnp.where(failed, np.nan, basis @ found @ inverse)


def _by_eigh(
    exponent: float | None, noise: Array, a: Array, *directions: Array
) -> Array:
    """The power of a Hermitian stack, or its first derivative."""
    w, v = _factorize_square("eigh", 0.5 * a + 0.5 * dagger(a))
    zero = (-noise[..., :1] <= w) & (w <= noise[..., 1:])
    w, safe = jnp.where(zero, 0, w), jnp.where(zero, 1, w).astype(a.dtype)
    f = jnp.log(safe) if exponent is None else safe**exponent
    slope = 1 / safe if exponent is None else exponent * f / safe
    at_zero = 0 if (exponent or 0) > 0 else np.nan
    f, slope = (jnp.where(zero, at_zero, x) for x in (f, slope + 0 * f))
    if not directions:
        return v * f @ dagger(v)
    close = abs(w - w.mT) <= np.finfo(a.dtype).eps ** (1 / 3) * abs(w)
    ratios = (f - f.mT) * (1 / jnp.where(close, 1, w - w.mT))
    divided = jnp.where(close, (slope + slope.mT) / 2, ratios)
    return v @ (divided * (dagger(v) @ directions[0] @ v)) @ dagger(v)


@cached(most=64)
def _power_derivative(exponent: float | None) -> Function:
    """The `evaluate` of `matrix_function`, for one exponent."""

    def general(*stacks: Array) -> Array:
        """`_by_triangle` for each matrix of a stack."""
        one = functools.partial(_by_triangle, exponent)
        (found,) = per_matrix(lambda *x: [jax.vmap(one)(*x)], *stacks)
        return found if stacks[1].dtype.kind == "c" else found.real

    @jax.jit  # so that equal calls are traced once
    def evaluate(noise: Array, a: Array, *directions: Array) -> Array:
        """One derivative, by the Hermitian shortcut if that applies."""
        if len(directions) > 1:
            return general(noise, a, *directions)
        sizes = abs(a).max((1, 2), keepdims=True)
        skew = abs(a - dagger(a)) > 50 * np.finfo(a.dtype).eps * sizes
        shortcut = functools.partial(_by_eigh, exponent)
        operands = noise, a, *directions
        return lax.cond(any_in_batch(skew.any()), general, shortcut, *operands)

    return evaluate


def _frobenius(a: Array) -> Array:
    """The norm of each matrix in a stack, without overflow."""
    unit, size = jax.vmap(normalised)(a)
    return (size * jnp.linalg.norm(unit, axis=(1, 2)))[:, None, None]


def power(flat: Array, packing: Packing, exponent: float | None) -> Array:
    """See `Backend.power`."""
    if not packing.size:
        return flat
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_per_sheet)
    rounding = NOISE * np.finfo(flat.dtype).eps
    whole, results = _frobenius(lax.stop_gradient(flat)[None, None]), []
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    for stack in stacks:
        a = to_stack(flat, packing, stack)
        frozen, eye = lax.stop_gradient(a), np.eye(a.shape[2], dtype=bool)
        own = _frobenius(frozen)
        levels = [own, 0 * own]
        if (exponent or 0) > 0:
            full = ((frozen != 0) & ~eye).any((1, 2), keepdims=True)
            levels = [whole + 0 * own, own * full]
            mere_noise = full & (own <= rounding * whole / 2)
            a -= jnp.where(mere_noise, anti_hermitian(frozen), 0)
        sizes = np.array([packing.shapes[i][:1] for i in stack.members])
        padding = eye & (np.arange(len(eye)) >= sizes)[:, None]
        a += jnp.where(padding, jnp.where(own > 0, own, 1), 0)
        noise = rounding * jnp.concatenate(levels, 2)
        results.append(
            matrix_function(_power_derivative(exponent), a, [noise])
        )
    return from_stacks(results, packing, stacks) + 0 * whole[0, 0]
