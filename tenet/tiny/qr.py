# Exported from notebooks/1_matrices/03_tiny.py
"""QR decompositions by the float32 C kernels."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tenet.dense.householder import columns_of_q
from tenet.tiny.arrays import as_float32
from tenet.tiny.library import Floats, batch_of, check, library, pointer


def mgs(a: ArrayLike, reorthogonalize: bool = True) -> tuple[Floats, Floats]:
    """Factor ``a = q @ r`` by modified Gram-Schmidt, in float32.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n. It is not modified.
    reorthogonalize : bool
        Make a second pass. Without it, `q` loses orthogonality in
        proportion to the condition number of `a`.

    Returns
    -------
    q : ndarray, shape (..., m, n)
        Orthonormal columns, even where those of `a` are dependent.
    r : ndarray, shape (..., n, n)
        Upper triangular, with a non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is complex or not numeric.
    ValueError
        If `a` is wide, not finite, or outside float32's range.

    Examples
    --------
    >>> q, r = tenet.tiny.mgs([[3], [4]])
    >>> q.T, r
    (array([[0.6, 0.8]], dtype=float32), array([[5.]], dtype=float32))
    """
    q = as_float32(a, "a").copy()
    *stack, _, n = q.shape
    batch = batch_of(q.shape, bool(reorthogonalize), "mgs")
    r = np.empty((*stack, n, n), np.float32)
    check(library().tiny_batch_mgs(batch.header, pointer(q), pointer(r)))
    return q, r


def hqr(
    a: ArrayLike, mode: Literal["complete", "reduced"] = "complete"
) -> tuple[Floats, Floats]:
    """Factor ``a = q @ r`` by Householder reflections, in float32.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n. It is not modified.
    mode : {"complete", "reduced"}
        Whether `q` has k = m columns, or only k = n.

    Returns
    -------
    q : ndarray, shape (..., m, k)
        Orthonormal columns, whatever the condition of `a`.
    r : ndarray, shape (..., k, n)
        Upper triangular, with a non-negative diagonal.

    Raises
    ------
    TypeError, ValueError
        As `mgs` does, and for an unknown `mode`.

    Examples
    --------
    >>> q, r = tenet.tiny.hqr([[3], [4]])
    >>> q.shape, r.T
    ((2, 2), array([[5., 0.]], dtype=float32))
    """
    a = as_float32(a, "a")
    *stack, m, n = a.shape
    k = columns_of_q(mode, m, n)
    header, workspace = batch_of(a.shape, k, "hqr_thin")
    q = np.empty((*stack, m, k), np.float32)
    r = np.empty((*stack, k, n), np.float32)
    if n == 0:
        q[...] = np.eye(m, k)
    arrays = pointer(a), pointer(q), pointer(r)
    check(library().tiny_batch_hqr(header, *arrays, workspace()))
    return q, r


def orthogonality(q: ArrayLike) -> np.float32 | Floats:
    """The Frobenius norm of ``q.T @ q - I``, computed in float32.

    Parameters
    ----------
    q : array_like, shape (..., m, n)
        Real and finite, with m >= n.

    Returns
    -------
    float32, or ndarray of shape (...)
        Near 0 for orthonormal columns; infinite if its square overflows.

    Raises
    ------
    TypeError, ValueError
        As `mgs` does.

    Examples
    --------
    >>> float(tenet.tiny.orthogonality([[1, 0], [0, 2]]))
    3.0
    """
    q = as_float32(q, "q")
    header = batch_of(q.shape, 0, "mgs").header
    losses = np.zeros(q.shape[:-2], np.float32)
    library().tiny_batch_orthogonality(header, pointer(q), pointer(losses))
    if np.isinf(losses).any() and not np.isfinite(q).all():
        raise ValueError("q contains NaN or infinity")
    return losses[()]
