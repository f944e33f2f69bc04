# Exported from notebooks/4_tensors/10_reshaping.py
"""Tensors as plain vectors, isometrically."""

from __future__ import annotations

from numpy.typing import ArrayLike

from tenet.backends.registry import as_array, backend_of
from tenet.blocks.packing import Array
from tenet.ops.arithmetic import weighted
from tenet.tensor import Legs, SymmetricTensor, check_tensor


def to_vector(t: SymmetricTensor) -> Array:
    """A new vector whose dot products are those of `inner`."""
    check_tensor(t)
    data = weighted(t, 0.5).data
    return backend_of(data).xp.asarray(data, copy=True)


def from_vector(
    vector: ArrayLike, legs: SymmetricTensor | Legs
) -> SymmetricTensor:
    """The inverse of `to_vector`, on the given legs or a tensor's.

    Examples
    --------
    >>> t = tenet.identity(GradedSpace.new(SU2, {SU2Sector(3): 1}))
    >>> tenet.to_vector(t), tenet.from_vector([2], t) == t
    (array([2.]), True)
    """
    values = as_array(vector)
    if values.shape[1:] == (1,):  # SciPy's operators also pass columns
        values = values[:, 0]
    legs = legs.structure if isinstance(legs, SymmetricTensor) else legs
    return weighted(SymmetricTensor(legs, values), -0.5)
