# Exported from notebooks/1_matrices/04_least_squares.py
"""Least squares by the float32 C kernels."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from tenet.tiny.arrays import as_float32
from tenet.tiny.library import Floats, batch_of, check, library, pointer


def _broadcast_stacks(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Repeat the matrices of `a` and `b` until they pair up."""
    if a.shape[-2] != b.shape[-2]:
        raise ValueError(f"a has {a.shape[-2]} rows, but b has {b.shape[-2]}")
    if a.shape[:-2] == b.shape[:-2]:
        return a, b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, stack + x.shape[-2:]).copy() for x in (a, b))
    return a, b


def lstsq(a: ArrayLike, b: ArrayLike) -> Floats:
    """The `x` that minimises the norm of ``a @ x - b``, in float32.

    Uses Householder QR and iterative refinement, and never forms Q.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n independent columns.
    b : array_like, shape (m,), (..., m) or (..., m, k)
        Vectors, if it has one axis, or exactly the shape ``a.shape[:-1]``.
        Otherwise matrices of k right-hand sides, whose stack axes are
        broadcast against those of `a`.

    Returns
    -------
    ndarray, shape (..., n) or (..., n, k)

    Raises
    ------
    numpy.linalg.LinAlgError
        If a column of `a` depends on the earlier ones.
    TypeError
        If the input is complex or not numeric.
    ValueError
        If the shapes do not fit, the input is not finite, or the input or
        `x` is outside float32's range.

    Warns
    -----
    UserWarning
        If `a` is so ill-conditioned that `x` may be off by over 1%.

    Examples
    --------
    >>> tenet.tiny.lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    array([1., 2.], dtype=float32)
    """
    a, b = as_float32(a, "a"), np.asarray(b)
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    a, b = _broadcast_stacks(
        a, as_float32(b[..., None] if vectors else b, "b")
    )
    stack, n, k = a.shape[:-2], a.shape[-1], b.shape[-1]
    header, workspace = batch_of(a.shape, k, "lstsq")
    x = np.empty((*stack, n, k), np.float32)
    errors = np.zeros(stack, np.float32)
    if x.size:
        arrays = map(pointer, (a, b, x, errors))
        check(library().tiny_batch_lstsq(header, *arrays, workspace()))
        if (worst := errors.max() if stack else errors[()]) > 0.01:
            warnings.warn(
                "a is too ill-conditioned for float32: the solution's "
                f"relative error may be {worst:.0%} or more",
                stacklevel=2,
            )
    return x[..., 0] if vectors else x
