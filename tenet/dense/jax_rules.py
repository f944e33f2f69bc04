# Exported from notebooks/7_jax/02_rules.py
"""Exact derivatives of the SVD and of eigh, degenerate or not.

Everything acts on zero-padded stacks. `s` is a stack of matrices whose
values are diagonal, though their tangents need not be.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense.jax_stacks import dagger, times
from tenet.dense.packing import Array, Matrix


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
