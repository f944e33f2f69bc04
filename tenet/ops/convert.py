# Exported from notebooks/4_tensors/06_convert.py
"""Conversion to and from dense arrays."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from tenet.arguments import as_tolerance
from tenet.backends.registry import as_array, backend_of, dtype_of
from tenet.blocks.packing import Array
from tenet.blocks.storage import Blocks
from tenet.ops.arithmetic import weighted
from tenet.structure.expansion import dense_plan, dense_shape
from tenet.structure.layout import as_structure
from tenet.tensor import Legs, SymmetricTensor, check_tensor, wrap


def to_dense(t: SymmetricTensor) -> Array:
    """The tensor as an ordinary array, with one axis per leg.

    Fermions are expanded as if they were bosons. Anyons have no dense
    form, and raise `CapabilityError`.
    """
    check_tensor(t)
    backend, plan = t.blocks.backend, dense_plan(t.structure, False)
    flat = backend.move(t.data, plan)
    return backend.xp.reshape(flat, dense_shape(t.structure))


def from_dense(
    array: ArrayLike, legs: Legs, rtol: float | None = None
) -> SymmetricTensor:
    """The tensor whose dense form is `array`.

    Parameters
    ----------
    array : array_like
        One axis per leg, ordered as `GradedSpace` describes.
    legs : sequence of Leg
    rtol : float, optional
        The share of the norm that may break the symmetry. By default 2e-12,
        or 6e-6 in single precision.

    Raises
    ------
    ValueError
        If the array is not finite or not symmetric. Under a JAX trace,
        where nothing can be raised, the result is NaN.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> tenet.from_dense([[1, 0], [0, 2]], [Leg(v, OUT), Leg(v, IN)]).data
    array([1., 2.])
    """
    structure, dense = as_structure(legs), as_array(array)
    if dense.shape != (shape := dense_shape(structure)):
        raise ValueError(f"these legs have shape {shape}, not {dense.shape}")
    if rtol is None:
        rtol = float(np.finfo(dtype_of(dense)).eps) ** 0.75
    rtol, backend = as_tolerance(rtol, "rtol"), backend_of(dense)
    flat = backend.xp.reshape(dense, (-1,))
    with np.errstate(invalid="ignore"):
        data = backend.move(flat, dense_plan(structure, True))
        t = weighted(wrap(structure, Blocks(structure.packing, data)), -1.0)
        again = backend.move(t.data, dense_plan(structure, False))
        error, size = backend.norm(again - flat), backend.norm(flat)
    if backend.is_traced(error):
        data = backend.xp.where(error <= rtol * size, t.data, np.nan)
        return wrap(structure, t.blocks.with_array(data))
    error, size = float(error), float(size)
    if not error < np.inf:
        raise ValueError("the array holds NaN or Inf: a violation of size nan")
    if error > rtol * size:
        raise ValueError(
            f"the array is not symmetric on these legs: the violation has "
            f"norm {error:.3g}, which is {error / size:.3g} of the array's. "
            "Check the sides, the duals and the order of the sectors"
        )
    return t
