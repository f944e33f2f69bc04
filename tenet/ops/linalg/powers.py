# Exported from notebooks/5_decompositions/10_powers.py
"""Powers, roots and logarithms of a square map."""

from __future__ import annotations

import math
import numbers

import numpy as np
from numpy.linalg import LinAlgError

from tenet.ops.linalg.inverse import inv
from tenet.ops.linalg.lowering import Axes, checked, is_traced, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import SymmetricTensor, wrap


def _power(
    t: SymmetricTensor, exponent: float | None, name: str
) -> SymmetricTensor:
    """A fractional power of a lowered map, or for None its logarithm."""
    check_square(t.structure, name)
    blocks, structure = t.blocks, in_map_order(t.structure)
    if exponent is None or exponent < 0:
        # This refuses a singular map, or under a trace makes it NaN.
        constant = blocks.backend.stop_gradient(blocks.array)
        inverse = inv(wrap(structure, blocks.with_array(constant)))
        if is_traced(inverse):
            blocks = blocks.with_array(blocks.array * (1 + 0 * inverse.data))
    result = wrap(structure, blocks.power(exponent))
    return checked(result, f"{name} has no finite value", LinAlgError)


def sqrtm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal square root of a square map; see `matrix_power`.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.sqrtm(9 * one).data
    array([3.])
    """
    return _power(lower(t, axes), 0.5, "sqrtm")


def logm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal logarithm of an invertible map; see `matrix_power`."""
    return _power(lower(t, axes), None, "logm")


def matrix_power(
    t: SymmetricTensor, exponent: float, axes: Axes = None
) -> SymmetricTensor:
    """A real power of the square map ``repartition(t, *axes)``.

    A real map with negative eigenvalues has complex fractional powers. Under
    a JAX trace the type cannot change, so the result is NaN unless `t` is
    complex.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the result is not finite, as for a negative power of a singular map.
    """
    if isinstance(exponent, bool) or not isinstance(exponent, numbers.Real):
        raise TypeError(f"exponent must be a real number, not {exponent!r}")
    if not math.isfinite(exponent):
        raise ValueError(f"exponent must be finite, not {exponent}")
    if exponent != (whole := int(exponent)):
        return _power(lower(t, axes), float(exponent), "matrix_power")
    base = lower(t, axes)
    check_square(base.structure, "matrix_power")
    square = in_map_order(base.structure)
    ones = np.ones(sum(square.rows.totals), base.dtype)
    result = wrap(square, base.blocks.store_values(square.packing, ones))
    base = inv(base) if whole < 0 else base
    with np.errstate(all="ignore"):
        for bit in f"{abs(whole):b}":
            result = result @ result @ base if bit == "1" else result @ result
    return checked(result, "matrix_power overflows", LinAlgError)
