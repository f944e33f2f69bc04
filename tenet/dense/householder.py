# Exported from notebooks/1_matrices/02_householder.py
"""QR decomposition by Householder reflections."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tenet.dense.columns import as_matrix, balanced, dot, length, unbalanced
from tenet.dense.scaling import Array


def _phase(z: Array) -> Any:
    """``z / abs(z)`` for the first entry of `z`, or 1 if that is zero."""
    first = balanced(z[:1])[0][0]
    return first / abs(first) if first else 1


def mirror(x: Array) -> Array:
    """The unit normal of a mirror that sends `x` onto the first axis.

    It is zero, which reflects nothing, if `x` is there already.
    """
    if not x[1:].any():
        return np.zeros_like(x)
    u, _ = balanced(x)
    u[0] += _phase(u) * length(u)
    return np.asarray(u / length(u))


def reflect(u: Array, a: Array) -> None:
    """Replace `a` by ``(I - 2 u u†) a``, without forming that matrix."""
    a -= np.outer(2 * dot(u, a), u).T


def columns_of_q(mode: str, m: int, n: int) -> int:
    """How many columns Q has, for an m x n matrix."""
    if mode == "reduced":
        return min(m, n)
    if mode == "complete":
        return m
    raise ValueError(f'mode must be "reduced" or "complete", not {mode!r}')


def hqr(
    a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced"
) -> tuple[Array, Array]:
    """Factor ``a = q @ r`` by Householder reflections.

    Parameters
    ----------
    a : array_like, shape (m, n)
        Real or complex, and finite. Its precision is kept; integers become
        float64, and float16 becomes float32. It is not modified.
    mode : {"reduced", "complete"}
        Whether `q` has k = min(m, n) columns, or all k = m.

    Returns
    -------
    q : ndarray, shape (m, k)
        Orthonormal columns, whatever the condition of `a`.
    r : ndarray, shape (k, n)
        Upper triangular, with a real, non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is not numeric.
    ValueError
        If `a` is not a finite matrix, `r` overflows, or `mode` is unknown.

    Examples
    --------
    >>> q, r = tenet.dense.hqr([[3], [4]], mode="complete")
    >>> q.round(12)
    array([[ 0.6, -0.8],
           [ 0.8,  0.6]])
    """
    r, exponents = balanced(as_matrix(a))
    m, n = r.shape
    k = columns_of_q(mode, m, n)
    q = np.eye(m, k, dtype=r.dtype, order="F")
    mirrors = []
    for j in range(min(m, n)):
        mirrors.append(mirror(r[j:, j]))
        reflect(mirrors[j], r[j:, j:])
        q[j, j] = _phase(r[j:, j])
        r[j, j + 1 :] *= q[j, j].conj()
        r[j, j] = abs(r[j, j])
    for j in reversed(range(min(m, n))):
        reflect(mirrors[j], q[j:, j:])
    return q, unbalanced(np.triu(r[:k]), exponents)
