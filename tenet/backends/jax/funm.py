# Exported from notebooks/7_jax/10_funm.py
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


def _limit_derivatives(orders: int) -> Function:
    """The identity on some arrays, with only so many derivatives."""

    def rule(primals: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """Pass the tangents on, with one derivative fewer left."""
        if not orders:
            raise NotImplementedError("funm has no third derivative")
        return _limit_derivatives(orders - 1)(*primals), list(tangents)

    return with_rule(lambda *arrays: list(arrays), rule)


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
