# Exported from notebooks/5_decompositions/01_lowering.py
"""What all decompositions share: the matrices, and the factors' legs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.arguments import as_pair
from tenet.backends.protocol import Ranks
from tenet.blocks.packing import Array
from tenet.cache import cached
from tenet.ops.moves import repartition
from tenet.structure.layout import Structure, positions, structure_of
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor, wrap

Axes: TypeAlias = tuple[Sequence[int], Sequence[int]] | None


def is_traced(t: SymmetricTensor) -> bool:
    """Whether a tensor's values are hidden from us."""
    return t.blocks.backend.is_traced(t.blocks.array)


def checked(
    t: SymmetricTensor, problem: str, error: type[Exception] = ValueError
) -> SymmetricTensor:
    """`t`; but raise, naming the sector, if it is seen to hold NaN or Inf."""
    if t.blocks.backend.may_be_infinite(t.blocks.array):
        entries = t.blocks.backend.to_host(t.blocks.array)
        parts = np.split(entries, np.cumsum(t.blocks.counts)[:-1])
        for c, part in zip(t.structure.labels.sectors, parts):
            if not np.isfinite(part).all():
                raise error(f"{problem} in sector {c}")
    return t


def lower(t: SymmetricTensor, axes: Axes) -> SymmetricTensor:
    """`t` with the chosen legs on its two sides, if it is fit for LAPACK."""
    check_tensor(t)
    if t.blocks.backend.may_be_infinite(t.blocks.array):
        checked(t, "the tensor holds NaN or Inf")
        if float(t.blocks.norm()) > np.finfo(t.dtype).max.item() / 4:
            raise ValueError(
                f"the norm is too near the largest {t.dtype}; "
                "scale the tensor down"
            )
    if axes is None:
        return t
    return repartition(t, *as_pair(axes, "(left, right)"))


class Frame(NamedTuple):
    """The structures of ``left @ middle @ right`` around a bond.

    `ranks` has the bond's degeneracy in each coupled sector, or is None
    for the full bond.
    """

    left: Structure
    middle: Structure
    right: Structure
    ranks: Ranks | None


def frame_with(
    structure: Structure, bond: GradedSpace, ranks: Ranks | None = None
) -> Frame:
    """The frame for a bond that is known to fit."""
    provider, out, into = structure.provider, Leg(bond, OUT), Leg(bond, IN)
    left = structure_of(provider, (*structure.codomain, into))
    right = structure_of(provider, (out, *structure.domain))
    return Frame(left, structure_of(provider, (out, into)), right, ranks)


def full_ranks(structure: Structure) -> Ranks:
    """The number of singular values in each coupled sector."""
    shapes = structure.packing.shapes if structure.labels.sectors else ()
    return tuple(map(min, shapes))


@cached()
def frame_of(structure: Structure, bond: GradedSpace | None = None) -> Frame:
    """The frame for the full bond, or for a smaller one."""
    labels, full = structure.labels, full_ranks(structure)
    if bond is None:
        return frame_with(structure, GradedSpace(labels, full))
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
    return frame_with(structure, bond, tuple(ranks) or None)


def as_bond(bond: GradedSpace | None) -> GradedSpace | None:
    """Accept a space, or None for the full bond."""
    if bond is not None and not isinstance(bond, GradedSpace):
        raise TypeError(
            "bond must be a GradedSpace, such as select_bond(...).bond, "
            f"not {type(bond).__name__}"
        )
    return bond


def framed(
    t: SymmetricTensor, frame: Frame, buffers: Sequence[Array]
) -> list[SymmetricTensor]:
    """Tensors for the buffers of a `Factorization`, whose middle is diagonal.

    Any other factors come from `Blocks.blockwise`.
    """
    (left, middle, right, _), (first, values, *others) = frame, buffers
    factors = [
        wrap(left, t.blocks.store_vectors(left.packing, first)),
        wrap(middle, t.blocks.store_values(middle.packing, values)),
    ]
    if others:
        factors.append(
            wrap(right, t.blocks.store_vectors(right.packing, *others))
        )
    return factors
