# Exported from notebooks/2_blocks/03_magnitude.py
"""Sizes of arrays, without overflow or underflow."""

from typing import Any

import numpy as np

from tenet.dense.scaling import Array, exponent_of, rescaled

# BLAS wakes its threads for a longer dot product. They then spin for
# milliseconds, on the cores that the next factorization needs.
SHORT = 10_000
PIECE = 4096


def dot(a: Array, b: Array) -> Any:
    """``vdot(a, b)``, with an error that does not grow with the length.

    One running total would soon be too large to feel the next term. So BLAS
    sums short pieces, and we add those up in double precision.
    """
    if a.size < SHORT:
        return np.vdot(a, b)
    whole = a.size - a.size % PIECE
    with np.errstate(all="ignore"):
        sums = np.vecdot(*(x[:whole].reshape(-1, PIECE) for x in (a, b)))
        total = sums.sum(dtype=np.promote_types(sums.dtype, float))
        return (total + np.vdot(a[whole:], b[whole:])).astype(sums.dtype)


def sum_of_squares(flat: Array) -> Any:
    """The squared norm of a contiguous vector; it may overflow."""
    if flat.size < SHORT:
        return np.vdot(flat, flat).real
    parts = flat.view(flat.real.dtype)
    return dot(parts, parts)


def vector_norm(flat: Array) -> Any:
    """The 2-norm of a contiguous vector, at any scale."""
    squares = sum_of_squares(flat)
    low, high = (1e-25, 1e35) if squares.itemsize == 4 else (1e-280, 1e300)
    if low < squares < high or not (exponent := exponent_of(flat)):
        return np.sqrt(squares)
    squares = sum_of_squares(rescaled(flat, -exponent))
    with np.errstate(over="ignore"):
        return np.ldexp(np.sqrt(squares), exponent)


def polar_form(values: Array) -> tuple[Array, Array]:
    """The phases of some numbers, 1 for a zero, and their magnitudes."""
    return np.where(values == 0, 1, np.sign(values)), abs(values)
