# Exported from notebooks/5_decompositions/06_expm.py
"""The exponential of a square map."""

from __future__ import annotations

import cmath

import numpy as np

from tenet.ops.arithmetic import as_scalar
from tenet.ops.linalg.lowering import Axes, checked, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import Scalar, SymmetricTensor, wrap


def expm(
    t: SymmetricTensor, axes: Axes = None, *, alpha: Scalar = 1.0
) -> SymmetricTensor:
    """``exp(alpha * T)`` for the square map ``T = repartition(t, *axes)``.

    T need not be Hermitian, and a complex `alpha` makes the result complex.

    Raises
    ------
    ValueError
        If the map is not square or not finite, or the result overflows.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.expm(one, alpha=1j * np.pi).data.real.round(12)
    array([-1.])
    """
    t, alpha = lower(t, axes), as_scalar(alpha)
    if isinstance(alpha, float | complex) and not cmath.isfinite(alpha):
        raise ValueError(f"alpha must be finite, not {alpha}")
    check_square(t.structure, "expm")
    with np.errstate(over="ignore", invalid="ignore"):
        result = wrap(in_map_order(t.structure), (t * alpha).blocks.expm())
    return checked(result, "the exponential overflows")
