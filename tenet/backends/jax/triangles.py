# Exported from notebooks/7_jax/09_powers.py
"""Powers and logarithms of one triangular JAX matrix, and their derivatives.

An exponent of None means the logarithm.
"""

from __future__ import annotations

import math

import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular

from tenet.backends.jax.internals import Arrays
from tenet.blocks.packing import Array
from tenet.dense.powers import on_the_cut


def _triangular_root(t: Array) -> Array:
    """The principal square root of a complex upper triangular matrix."""
    values, index = t.diagonal(), jnp.arange(len(t))
    negative = on_the_cut(values)
    roots = jnp.where(negative, 1j * jnp.sqrt(-values), jnp.sqrt(values))

    def add_column(j: Array, above: Array) -> Array:
        """Solve for column j, above the diagonal."""
        sums = roots + roots[j]
        pivots = jnp.where((index < j) & (sums != 0), sums, 1)
        side = jnp.where(index < j, t[:, j], 0)
        column = solve_triangular(above + jnp.diag(pivots), side)
        return above.at[:, j].set(column)

    above = lax.fori_loop(1, len(t), add_column, jnp.zeros_like(t))
    return above + jnp.diag(roots)


TERMS = 32  # of a series in a matrix of norm 1/4


def triangular_power(t: Array, exponent: float | None) -> Array:
    """A power of a triangular matrix, or its logarithm."""
    eye = jnp.eye(len(t), dtype=t.dtype)
    digits, whole = math.modf(0.0 if exponent is None else abs(exponent))

    def unfinished(state: Arrays) -> Array:
        """Whether digits remain, and the root is too far from 1 to sum."""
        root, _, digits, count = state
        far = abs(root - eye).sum(0).max() > 0.25
        return far & ((digits > 0) | (exponent is None)) & (count < 100)

    def next_digit(state: Arrays) -> Arrays:
        """Take one more root, and multiply by it if its digit is 1."""
        root, product, digits, count = state
        root = _triangular_root(root)
        product = jnp.where(digits >= 0.5, product @ root, product)
        return root, product, 2 * digits % 1, count + 1

    product = jnp.linalg.matrix_power(t, int(whole))
    start: Arrays = t, product, jnp.array(digits, t.real.dtype), 0
    root, product, rest, count = lax.while_loop(unfinished, next_digit, start)

    def add_term(step: Array, series: Array) -> Array:
        """One step of Horner's scheme."""
        k = (TERMS - step).astype(t.real.dtype)
        return eye + (rest - k + 1) / k * ((root - eye) @ series)

    steps = jnp.where((rest > 0) | (exponent is None), TERMS - 1, 0)
    series = (root - eye) @ lax.fori_loop(0, steps, add_term, eye)
    if exponent is None:
        return series * jnp.ldexp(jnp.ones_like(rest), count)
    result = product + rest * (product @ series)
    return result if exponent > 0 else solve_triangular(result, eye)


def normalised(a: Array) -> tuple[Array, Array]:
    """`a` over its largest magnitude, and that divisor."""
    size = abs(a).max()
    size = jnp.where(size > 0, size, 1)
    return a * (1 / size), size


def triangular_derivative(
    t: Array, directions: list[Array], exponent: float | None
) -> Array:
    """`triangular_power`, differentiated once along each direction."""
    n, size = len(t), 1
    for e in directions:
        unit, largest = normalised(e)  # a large corner would cost more roots
        corner = jnp.kron(jnp.eye(len(t) // n, dtype=t.dtype), unit)
        t, size = jnp.block([[t, corner], [0 * t, t]]), size * largest
    return size * triangular_power(t, exponent)[:n, -n:]
