# Exported from notebooks/4_tensors/10_reshaping.py
"""Tensors as plain vectors, isometrically."""

from __future__ import annotations

from collections.abc import Iterable

from numpy.typing import ArrayLike

from tenet.blocks.packing import Array
from tenet.ops.arithmetic import weighted
from tenet.structure.layout import (
    Structure,
)
from tenet.structure.legs import Leg
from tenet.tensor import SymmetricTensor, as_array, check_tensor, wrap


def to_vector(t: SymmetricTensor) -> Array:
    """A new vector whose dot products are those of `inner`."""
    check_tensor(t)
    return weighted(t.structure, t.data, 0.5).copy()


def from_vector(
    vector: ArrayLike, legs: SymmetricTensor | Structure | Iterable[Leg]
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
    t = SymmetricTensor(
        legs.structure if isinstance(legs, SymmetricTensor) else legs, values
    )
    return wrap(t.structure, weighted(t.structure, t.data, -0.5))
