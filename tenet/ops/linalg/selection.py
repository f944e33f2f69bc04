# Exported from notebooks/5_decompositions/07_keep_rule.py
"""The outcome of a truncation."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import tenet
from tenet.dense.magnitude import vector_norm
from tenet.dense.packing import Indices, Matrix
from tenet.ops.linalg.keep_rule import (
    Request,
    count_kept,
)
from tenet.structure.spaces import GradedSpace, space_on
from tenet.symmetry.protocol import Sector

Multiplet: TypeAlias = tuple[float, Sector, int]


class Spectrum(NamedTuple):
    """All magnitudes, descending, with their sectors and origins."""

    space: GradedSpace
    values: Matrix
    qdims: Matrix
    sectors: Indices
    origins: Indices
    unseen: float


@dataclass(frozen=True, eq=False, repr=False)
class BondSelection:
    """Which bond survives a truncation, and what was dropped.

    Magnitudes are bare: `renorm` shows only in `scale`. Pass `bond`, not
    the whole record, into a jitted function.

    Attributes
    ----------
    bond : GradedSpace
        The kept sectors and degeneracies, for ``svd(t, bond=...)``.
    max_bond : int or None
        The bound that was asked for.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[3, 0], [0, 4]], [Leg(v, OUT), Leg(v, IN)])
    >>> selection = tenet.linalg.select_bond(t, max_bond=1)
    >>> selection.kept, selection.discarded_weight
    (((4.0, U1Sector(charge=1), 0),), 9.0)
    """

    bond: GradedSpace
    max_bond: int | None
    _renorm: bool
    _spectrum: Spectrum
    _count: int

    @property
    def dense_dim(self) -> float:
        """The sum of qdim times degeneracy, which `max_bond` bounds."""
        return float(self.bond.dim)

    @property
    def reduced_dim(self) -> int:
        """The number of multiplets kept."""
        return self._count

    @functools.cached_property
    def kept(self) -> tuple[Multiplet, ...]:
        """``(magnitude, sector, index in that sector)``, descending."""
        return self._multiplets(slice(self._count))

    @functools.cached_property
    def discarded(self) -> tuple[Multiplet, ...]:
        """The dropped values that were computed, in the form of `kept`."""
        return self._multiplets(slice(self._count, None))

    @property
    def discarded_weight(self) -> float:
        """The sum of qdim times magnitude squared over the dropped values."""
        _, values, qdims, _, _, unseen = self._spectrum
        with np.errstate(over="ignore"):
            seen = qdims[self._count :] @ values[self._count :] ** 2
        return float(seen) + unseen * unseen

    @property
    def next_multiplet(self) -> Multiplet | None:
        """The largest value that was dropped, if any."""
        found = self._multiplets(slice(self._count, self._count + 1))
        return found[0] if found else None

    @property
    def next_dense_cost(self) -> float:
        """The qdim of `next_multiplet`, or 0."""
        return float(self._spectrum.qdims[self._count :][:1].sum())

    @property
    def undershoot(self) -> float | None:
        """The part of `max_bond` that was not used, if it was given."""
        if self.max_bond is None:
            return None
        return max(0.0, self.max_bond - self.dense_dim)

    @property
    def scale(self) -> float:
        """The factor that restores the norm if `renorm` was set, else 1."""
        _, values, qdims, _, _, unseen = self._spectrum
        if not (self._renorm and values[0]):
            return 1.0
        sizes = np.append(
            np.sqrt(qdims) * (values / values[0]), unseen / values[0]
        )
        return float(vector_norm(sizes) / vector_norm(sizes[: self._count]))

    def _multiplets(self, part: slice) -> tuple[Multiplet, ...]:
        space, values, _, sectors, origins, _ = self._spectrum
        starts = np.cumsum(space.degeneracies) - space.degeneracies
        names = [space.labels.sectors[i] for i in sectors[part].tolist()]
        indices = origins[part] - starts[sectors[part]]
        return tuple(zip(values[part].tolist(), names, indices.tolist()))

    def _contents(self) -> tuple[Any, ...]:
        return self.bond, self.max_bond, self.scale, self.kept, self.discarded

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, BondSelection)
            and self._contents() == other._contents()
        )

    def __hash__(self) -> int:
        return hash(self._contents())

    def __repr__(self) -> str:
        return (
            f"BondSelection({self.bond!r}, dense_dim={self.dense_dim:g}, "
            f"discarded_weight={self.discarded_weight:.3g})"
        )

    def _repr_html_(self) -> str:
        return tenet.display.selection_html(self)


def select(
    space: GradedSpace,
    magnitudes: Matrix,
    request: Request,
    unseen: float = 0.0,
) -> tuple[BondSelection, tuple[int, ...]]:
    """Cut the magnitudes, which lie sector by sector over `space`.

    Also returns the number kept in each of those sectors.
    """
    if not magnitudes.size:
        raise ValueError(
            "there are no singular values or eigenvalues to keep: the two "
            "sides have no sector in common"
        )
    origins = (-magnitudes).argsort(kind="stable")
    values = magnitudes[origins].astype(float, copy=False)
    if values[0] == np.inf:
        raise ValueError("the largest value overflows; scale the tensor down")
    size = len(space.degeneracies)
    sectors = np.arange(size).repeat(space.degeneracies)[origins]
    qdims = space.labels.qdims[sectors]
    if not (count := count_kept(values, qdims, request, unseen)):
        raise ValueError(
            f"max_bond={request.max_bond} and cutoff={request.cutoff} "
            f"({request.cutoff_mode}) would drop every value; the largest is "
            f"{values[0]:.3g}, in a multiplet of dimension {qdims[0]:g}"
        )
    ranks = tuple(np.bincount(sectors[:count], minlength=size).tolist())
    spectrum = Spectrum(space, values, qdims, sectors, origins, unseen)
    bond = space_on(space.labels, ranks)
    return BondSelection(
        bond, request.max_bond, request.renorm, spectrum, count
    ), ranks
