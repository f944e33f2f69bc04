# Exported from notebooks/5_decompositions/01_lowering.py
"""What all decompositions share: the matrices, and the factors' legs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.arguments import as_pair
from tenet.backends.protocol import Backend, Ranks, backend_of
from tenet.blocks.packing import Array
from tenet.cache import cached
from tenet.dense.magnitude import all_finite, sum_of_squares, vector_norm
from tenet.ops.moves import repartition
from tenet.structure.layout import Structure, positions, structure_of
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor

Axes: TypeAlias = tuple[Sequence[int], Sequence[int]] | None


def check_finite(
    structure: Structure,
    data: Array,
    problem: str = "the tensor holds NaN or Inf",
    error: type[Exception] = ValueError,
) -> None:
    """Raise if concrete data hold NaN or Inf, naming the sector."""
    if not all_finite(data := np.asarray(data)):
        for c, b in zip(
            structure.labels.sectors, structure.packing.split(data)
        ):
            if not np.isfinite(b).all():
                raise error(f"{problem} in sector {c}")


def lower(t: SymmetricTensor, axes: Axes) -> tuple[Backend, Structure, Array]:
    """The backend, structure and finite data of `t` on a partition."""
    if type(t) is not SymmetricTensor:
        check_tensor(t)
    data = t.data
    backend = backend_of(data)
    if not backend.is_traced(data):
        host = np.asarray(data)
        if not math.isfinite(sum_of_squares(host)):
            check_finite(t.structure, host)
            if vector_norm(host / 2**20) > np.finfo(host.dtype).max / 2**22:
                raise ValueError(
                    f"the norm is too near the largest {host.dtype}; "
                    "scale the tensor down"
                )
    if axes is not None:
        t = repartition(t, *as_pair(axes, "(left, right)"))
        data = t.data
    return backend, t.structure, data


class Frame(NamedTuple):
    """The structures of ``left @ middle @ right`` around a bond.

    `ranks` has the bond's degeneracy in each coupled sector, or is None
    for the full bond.
    """

    left: Structure
    middle: Structure
    right: Structure
    ranks: Ranks | None


def around(
    structure: Structure, bond: GradedSpace, ranks: Ranks | None
) -> Frame:
    provider, out, into = structure.provider, Leg(bond, OUT), Leg(bond, IN)
    return Frame(
        structure_of(provider, (*structure.codomain, into)),
        structure_of(provider, (out, into)),
        structure_of(provider, (out, *structure.domain)),
        ranks,
    )


def full_ranks(structure: Structure) -> Ranks:
    shapes = structure.packing.shapes if structure.labels.sectors else ()
    return tuple(map(min, shapes))


@cached()
def frame_of(structure: Structure, bond: GradedSpace | None = None) -> Frame:
    labels, full = structure.labels, full_ranks(structure)
    if bond is None:
        return around(structure, GradedSpace(labels, full), None)
    if bond.provider != structure.provider:
        raise ValueError(
            f"the bond has the symmetry {bond.provider!r}, and the tensor "
            f"{structure.provider!r}"
        )
    ranks = [0] * len(full)
    for (c, wanted), i in zip(bond.sectors, positions(bond.labels, labels)):
        if wanted > (available := full[i] if i >= 0 else 0):
            raise ValueError(
                f"the bond asks for degeneracy {wanted} in sector {c}, but "
                f"the untruncated bond has only {available} there"
            )
        ranks[i] = wanted
    return around(structure, bond, tuple(ranks))


def as_bond(bond: GradedSpace | None) -> GradedSpace | None:
    if bond is not None and not isinstance(bond, GradedSpace):
        raise TypeError(
            "bond must be a GradedSpace, such as select_bond(...).bond, "
            f"not {type(bond).__name__}"
        )
    return bond
