# Exported from notebooks/5_decompositions/06_expm.py
"""The exponential of a square map."""

from __future__ import annotations

import cmath
import operator
from typing import Any

import numpy as np

from tenet.blocks.packing import promoted
from tenet.ops.arithmetic import as_scalar
from tenet.ops.linalg.lowering import Axes, check_finite, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import SymmetricTensor, check_tensor, derived


def expm(
    t: SymmetricTensor, axes: Axes = None, *, alpha: Any = 1.0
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
    check_tensor(t)
    alpha, t = as_scalar(alpha, t)
    if isinstance(alpha, float | complex) and not cmath.isfinite(alpha):
        raise ValueError(f"alpha must be finite, not {alpha}")
    backend, structure, data = lower(t, axes)
    check_square(structure, "expm")
    with np.errstate(over="ignore", invalid="ignore"):
        result = backend.expm(
            operator.mul(*promoted(data, alpha)), structure.packing
        )
    if not backend.is_traced(result):
        check_finite(structure, result, "the exponential overflows")
    return derived(in_map_order(structure), result, t)
