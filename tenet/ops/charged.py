# Exported from notebooks/4_tensors/10_reshaping.py
"""Operators that change the charge."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from tenet.backends.registry import as_array, backend_of
from tenet.blocks.packing import Matrix
from tenet.ops.convert import from_dense
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import IN, Leg
from tenet.structure.spaces import GradedSpace
from tenet.symmetry.protocol import Sector
from tenet.tensor import SymmetricTensor


def _charge_of(dense: Matrix, structure: Structure) -> Sector:
    """What must flow in for the largest entry to be allowed."""
    provider = structure.provider
    if not provider.abelian:
        raise ValueError(
            f"give the operator's `charge`, a sector of {provider!r}"
        )
    shape = tuple(leg.space.dim for leg in structure.legs)
    if dense.shape != shape:
        raise ValueError(f"these legs have shape {shape}, not {dense.shape}")
    total, where = provider.unit, np.unravel_index(abs(dense).argmax(), shape)
    for index, leg in zip(where, structure.legs):
        ends = np.cumsum(leg.space.degeneracies)
        c = leg.space.labels.sectors[ends.searchsorted(index, "right")]
        (total,) = provider.fuse(total, c if leg.leaves else provider.dual(c))
    return total


def charged_operator(
    array: ArrayLike, legs: Iterable[Leg], charge: Sector = None
) -> SymmetricTensor:
    """An operator such as S⁺ or c†, with a new first leg for its charge.

    Parameters
    ----------
    array : array_like
        The dense operator. For a multiplet of operators, such as the three
        spherical components of a spin, a stack of them (m descending).
    legs : sequence of Leg
        The operator's own legs.
    charge : sector, optional
        Found from the array if the symmetry is Abelian.

    Examples
    --------
    >>> site = GradedSpace.new(U1, {-1: 1, 1: 1})
    >>> legs = Leg(site, OUT), Leg(site, IN)
    >>> tenet.charged_operator([[0, 0], [1, 0]], legs).legs[0]
    Leg(GradedSpace(U1, {2: 1}), IN)
    """
    structure, dense = as_structure(legs), as_array(array)
    if charge is None:
        charge = _charge_of(backend_of(dense).to_host(dense), structure)
    line = Leg(GradedSpace.new(structure.provider, [(charge, 1)]), IN)
    stack = dense[None, ...] if dense.ndim == len(structure.legs) else dense
    return from_dense(stack, (line, *structure.legs))
