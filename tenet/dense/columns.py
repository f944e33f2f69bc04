# Exported from notebooks/1_matrices/01_gram_schmidt.py
"""Prepare a matrix for work on its columns, at any scale."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tenet.dense.scaling import Array, exponent_of, rescaled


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


def balanced(a: Array) -> tuple[Array, Array]:
    """Columns of size near 1, and the exponents that restore them."""
    exponents = exponent_of(a, axis=0)
    return rescaled(a, -exponents), exponents


def unbalanced(r: Array, exponents: Array) -> Array:
    """Undo `balanced` on the columns of R."""
    r = rescaled(r, exponents)
    if not np.isfinite(r).all():
        raise ValueError(f"a column's norm overflows {r.dtype}")
    return r


def dot(x: Array, y: Array) -> Any:
    """``x† y`` for a vector or matrix `y`.

    NumPy's `sum` adds in pairs, so that unlike a matrix product it stays
    accurate down a long column.
    """
    return (x.conj() * y.T).sum(axis=-1)


def length(v: Array) -> Any:
    """The norm of a vector whose squares are in range."""
    return np.sqrt(dot(v, v).real)
