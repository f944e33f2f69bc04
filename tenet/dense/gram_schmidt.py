# Exported from notebooks/1_matrices/01_gram_schmidt.py
"""QR decomposition by modified Gram-Schmidt."""

import numpy as np
from numpy.typing import ArrayLike

from tenet.dense.columns import as_matrix, balanced, dot, length, unbalanced
from tenet.dense.scaling import Array, rescaled


def _project_out(q: Array, v: Array) -> Array:
    """One pass: remove q's columns from `v` in place; return the amounts."""
    amounts = np.zeros(q.shape[1], q.dtype)
    for i, column in enumerate(q.T):
        amounts[i] = dot(column, v)
        v -= amounts[i] * column
    return amounts


def _split(
    q: Array, v: Array, twice: bool
) -> tuple[Array, float, Array | None]:
    """Write ``v = q @ amounts + size * unit``; unit is None if size is 0."""
    amounts, exponent = np.zeros(q.shape[1], q.dtype), np.array(0)
    # The fraction of v that must survive each pass, for it to be the last.
    first = np.inf if twice else np.finfo(v.dtype).eps ** (2 / 3)
    for fraction in first, 0.9, 0.9, 0.9:
        if not v.any():
            break
        v, shift = balanced(v)  # what is left may be tiny
        exponent += shift
        before = length(v)
        amounts += rescaled(_project_out(q, v), exponent)
        if (after := length(v)) > fraction * before:
            return amounts, np.ldexp(after, exponent), v / after
    return amounts, 0, None


def _new_direction(q: Array) -> Array:
    """A unit vector perpendicular to the columns of a tall `q`."""
    axis = np.zeros(len(q), q.dtype)
    axis[np.argmin((abs(q) ** 2).sum(axis=1))] = 1
    for _ in range(3):
        _project_out(q, axis)
    return np.asarray(axis / length(axis))


def mgs(a: ArrayLike, reorthogonalize: bool = True) -> tuple[Array, Array]:
    """Factor ``a = q @ r`` by modified Gram-Schmidt.

    Parameters
    ----------
    a : array_like, shape (m, n)
        Real or complex, and finite. Its precision is kept; integers become
        float64, and float16 becomes float32. It is not modified.
    reorthogonalize : bool
        Make a second pass. Without it, `q` loses orthogonality in
        proportion to the condition number of `a`.

    Returns
    -------
    q : ndarray, shape (m, k)
        With k = min(m, n). Orthonormal columns, even where those of `a` are
        dependent.
    r : ndarray, shape (k, n)
        Upper triangular, with a real, non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is not numeric.
    ValueError
        If `a` is not a finite matrix, or `r` overflows.

    Examples
    --------
    >>> q, r = tenet.dense.mgs([[3, 1], [4, 3]])
    >>> r.round(12)
    array([[5., 3.],
           [0., 1.]])
    """
    a, exponents = balanced(as_matrix(a))
    m, n = a.shape
    k = min(m, n)
    q, r = np.zeros((m, k), a.dtype, "F"), np.zeros((k, n), a.dtype)
    for j in range(k):
        r[:j, j], r[j, j], unit = _split(q[:, :j], a[:, j], reorthogonalize)
        q[:, j] = _new_direction(q[:, :j]) if unit is None else unit
    for j in range(k, n):  # a wide matrix: q is already a whole basis
        r[:, j] = _split(q, a[:, j], twice=True)[0]
    return q, unbalanced(r, exponents)
