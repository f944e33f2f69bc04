# Exported from notebooks/1_matrices/01_gram_schmidt.py
"""Prepare a matrix for work on its columns, at any scale."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def as_matrix(a: ArrayLike) -> Array:
    """A finite floating copy of `a`, with each column contiguous."""
    a = np.asarray(a)
    if a.dtype.kind not in "biufc":
        raise TypeError(f"a must hold numbers, not {a.dtype}")
    if a.ndim != 2:
        raise ValueError(f"a must be a matrix, not shape {a.shape}")
    if not np.isfinite(a).all():
        raise ValueError("a contains NaN or infinity")
    least = np.float32 if a.dtype.kind in "fc" else np.float64
    return a.astype(np.promote_types(a.dtype, least), order="F")


def shifted(a: Array, exponents: ArrayLike) -> Array:
    """``a * 2**exponents``, even where that power alone would overflow."""
    result = np.empty_like(a)
    with np.errstate(over="ignore", under="ignore"):
        result.real = np.ldexp(a.real, exponents)
        if np.iscomplexobj(a):
            result.imag = np.ldexp(a.imag, exponents)
    if not np.isfinite(result).all():
        raise ValueError(f"a column's norm overflows {a.dtype}")
    return result


def balanced(a: Array) -> tuple[Array, Array]:
    """Columns of size near 1, and the exponents that `shifted` restores."""
    sizes = np.maximum(abs(a.real), abs(a.imag)).max(axis=0, initial=0)
    exponents = np.frexp(sizes)[1]
    return shifted(a, -exponents), exponents


def dot(x: Array, y: Array) -> Any:
    """``x† y`` for a vector or matrix `y`.

    NumPy's `sum` adds in pairs, so that unlike a matrix product it stays
    accurate down a long column.
    """
    return (x.conj() * y.T).sum(axis=-1)


def length(v: Array) -> Any:
    """The norm of a vector whose squares are in range."""
    return np.sqrt(dot(v, v).real)
