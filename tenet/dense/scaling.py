# Exported from notebooks/1_matrices/01_gram_schmidt.py
"""Exact scaling by powers of two."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def exponent_of(a: Array, axis: int | None = None) -> Array:
    """The power of two just above the largest entry, along an axis or all."""
    sizes = abs(a.real)
    if np.iscomplexobj(a):
        sizes = np.maximum(sizes, abs(a.imag))
    exponents: Array = np.frexp(sizes.max(axis, initial=0))[1]
    return exponents


def rescaled(a: Array, exponents: ArrayLike) -> Array:
    """``a * 2**exponents``, even where that power alone would overflow."""
    result = np.empty_like(a)
    with np.errstate(over="ignore", under="ignore"):
        result.real = np.ldexp(a.real, exponents)
        if np.iscomplexobj(a):
            result.imag = np.ldexp(a.imag, exponents)
    return result
