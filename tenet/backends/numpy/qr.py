# Exported from notebooks/6_numpy/02_lapack.py
"""The QR decomposition of one NumPy matrix."""

from __future__ import annotations

import numpy as np

from tenet.backends.numpy.lapack import SMALL_QR, geqrf, orgqr
from tenet.blocks.packing import Matrix
from tenet.cache import cached

QR_COST = 7  # in matrix products of the same size


@cached(most=256)
def _upper_triangle(rows: int, cols: int, char: str) -> Matrix:
    """Ones on and above the diagonal."""
    return np.asfortranarray(np.triu(np.ones((rows, cols), char)))


def qr(a: Matrix, complete: bool = False) -> tuple[Matrix, Matrix]:
    """``a = q @ r``; with `complete`, `q` gains columns until square."""
    (m, n), char = a.shape, a.dtype.char
    k = m if m < n else n
    if not k:
        return np.eye(m, m if complete else 0, dtype=char), a[:0]
    packed, tau = geqrf(a)
    top = packed[:k] if k < m else packed
    if a.size <= SMALL_QR:  # where `triu` would take longer than the QR
        r = top * _upper_triangle(k, n, char)
    else:
        r = np.triu(top)
    return orgqr(packed, tau, m if complete else k), r
