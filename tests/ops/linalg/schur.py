"""The manual's example of adding a decomposition."""

import numpy as np
import scipy.linalg

from tenet.ops.linalg.lowering import frame_of, is_traced, lower
from tenet.structure.layout import check_square
from tenet.tensor import wrap


def schur_block(backend, a):
    """``a = z @ r @ z†`` for one matrix, with `r` upper triangular."""
    r, z = scipy.linalg.schur(backend.to_host(a), "complex")
    return backend.asarray(r, a), backend.asarray(z, a)


def schur_diagonal(d):
    """The same for a tensor that stores only its diagonal."""
    return d + 0j, np.ones_like(d) + 0j


def schur(t, axes=None):
    """``repartition(t, *axes) = Z @ R @ adjoint(Z)``."""
    t = lower(t, axes)
    check_square(t.structure, "schur")
    if is_traced(t):
        raise TypeError("schur cannot run under a trace")
    left, middle, _, _ = frame_of(t.structure)
    packings = middle.packing, left.packing
    r, z = t.blocks.blockwise(schur_block, schur_diagonal, packings)
    return wrap(middle, r), wrap(left, z)
