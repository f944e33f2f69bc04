# Exported from notebooks/1_matrices/03_tiny.py
"""Convert input to the arrays that C expects, or refuse it."""

import numpy as np
from numpy.typing import ArrayLike

from tenet.tiny.library import Floats


def as_float32(a: ArrayLike, name: str) -> Floats:
    """Matrices as a packed, writable float32 array, which may be `a`."""
    a = np.asarray(a)
    if a.ndim < 2:
        raise ValueError(
            f"{name} must be a matrix or a stack of them, not shape {a.shape}"
        )
    if a.dtype == np.float32:
        return a if a.flags.carray else a.copy()
    if a.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {a.dtype}")
    try:
        with np.errstate(over="raise", under="raise"):
            return a.astype(np.float32, order="C")
    except FloatingPointError:
        pass
    # An entry may underflow if it is negligible within its column.
    with np.errstate(over="ignore", under="ignore"):
        rounded = a.astype(np.float32, order="C")
    sizes = np.abs(a).max(axis=-2)
    vanishing = (sizes > 0) & (sizes < np.finfo(np.float32).tiny)
    if vanishing.any() or (np.isinf(rounded) & np.isfinite(a)).any():
        raise ValueError(
            f"{name} has values outside float32's range, 1.2e-38 to 3.4e38; "
            "rescale it first"
        )
    return rounded
