# Exported from notebooks/5_decompositions/09_inverse.py
"""Powers, roots and logarithms of a square map."""

from __future__ import annotations

import math
import numbers

import numpy as np

from tenet.dense.powers import of_diagonals
from tenet.ops.linalg.inverse import (
    checked,
    inv,
)
from tenet.ops.linalg.lowering import Axes, lower
from tenet.structure.layout import (
    check_square,
    in_map_order,
)
from tenet.tensor import (
    SymmetricTensor,
    descending_from,
    wrap,
    wrap_diagonal,
)


def function_of(
    t: SymmetricTensor, axes: Axes, exponent: float | None, name: str
) -> SymmetricTensor:
    """A fractional power of a square map, or for None its logarithm."""
    backend, structure, data = lower(t, axes)
    check_square(structure, name)
    structure, packing = in_map_order(structure), structure.packing
    if axes is None and t._diagonal is not None:
        values = of_diagonals(t._diagonal, structure.rows.totals, exponent)
        result = wrap_diagonal(structure, values)
    else:
        if exponent is None or exponent < 0:
            # This refuses a singular map, or under a trace makes it NaN.
            inverse = inv(wrap(structure, backend.frozen(data))).data
            data = data * (1 + 0 * inverse)
        result = wrap(structure, backend.power(data, packing, exponent))
    return checked(descending_from(result, t), f"{name} has no finite value")


def sqrtm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal square root of a square map; see `matrix_power`.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.sqrtm(9 * one).data
    array([3.])
    """
    return function_of(t, axes, 0.5, "sqrtm")


def logm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal logarithm of an invertible map; see `matrix_power`."""
    return function_of(t, axes, None, "logm")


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
        return function_of(t, axes, float(exponent), "matrix_power")
    backend, structure, data = lower(t, axes)
    check_square(structure, "matrix_power")
    base = t if axes is None else wrap(structure, data)
    base = inv(base) if whole < 0 else base
    ones = np.ones(sum(structure.rows.totals), base.dtype)
    result = wrap_diagonal(in_map_order(structure), ones)
    if backend.name != "numpy":
        result = wrap(result.structure, backend.beside(result.data, data))
    with np.errstate(all="ignore"):
        for bit in f"{abs(whole):b}":
            result = result @ result @ base if bit == "1" else result @ result
    return checked(result, "matrix_power overflows")
