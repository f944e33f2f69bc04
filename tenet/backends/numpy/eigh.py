# Exported from notebooks/6_numpy/02_lapack.py
"""The eigendecomposition of one Hermitian NumPy matrix."""

from __future__ import annotations

from tenet.backends.numpy.lapack import syev, syevd
from tenet.blocks.packing import Matrix

EIGH_COST = 28  # in matrix products of the same size


def eigh(a: Matrix, vectors: bool = True) -> tuple[Matrix, Matrix]:
    """``a = v @ diag(w) @ v†``, with `w` ascending."""
    return syev(a, vectors) if len(a) <= 30 else syevd(a, vectors)
