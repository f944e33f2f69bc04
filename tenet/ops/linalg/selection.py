# Exported from notebooks/5_decompositions/07_keep_rule.py
"""The outcome of a truncation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import tenet
from tenet.blocks.packing import Indices, Matrix
from tenet.dense.magnitude import vector_norm
from tenet.ops.linalg.keep_rule import Request, count_kept
from tenet.structure.spaces import GradedSpace, space_on
from tenet.symmetry.protocol import Sector

Multiplet: TypeAlias = tuple[float, Sector, int]


class Cut(NamedTuple):
    """All magnitudes, descending, with their sectors and origins."""

    space: GradedSpace
    values: Matrix
    qdims: Matrix
    sectors: Indices
    origins: Indices
    unseen: float
    reduced_dim: int
    renorm: bool

    def multiplets(self, part: slice) -> tuple[Multiplet, ...]:
        """A part of the sorted list, as Python objects."""
        counts, sectors = self.space.degeneracies, self.sectors[part]
        names = [self.space.labels.sectors[i] for i in sectors.tolist()]
        indices = self.origins[part] - (np.cumsum(counts) - counts)[sectors]
        return tuple(zip(self.values[part].tolist(), names, indices.tolist()))

    @property
    def kept(self) -> tuple[Multiplet, ...]:
        """The multiplets before the cut."""
        return self.multiplets(slice(self.reduced_dim))

    @property
    def discarded(self) -> tuple[Multiplet, ...]:
        """The multiplets after it."""
        return self.multiplets(slice(self.reduced_dim, None))

    @property
    def dense_dim(self) -> float:
        """The number of states kept."""
        return math.fsum(self.qdims[: self.reduced_dim])

    @property
    def discarded_weight(self) -> float:
        """The squared norm of all that is dropped."""
        tail = slice(self.reduced_dim, None)
        with np.errstate(over="ignore"):
            seen = self.qdims[tail] @ self.values[tail] ** 2
        return float(seen) + self.unseen * self.unseen

    @property
    def next_dense_cost(self) -> float:
        """The qdim of the first multiplet that is dropped, or 0."""
        return float(self.qdims[self.reduced_dim :][:1].sum())

    @property
    def scale(self) -> float:
        """The factor that restores the norm, if that was asked for."""
        if not (self.renorm and (top := self.values[0])):
            return 1.0
        sizes = np.sqrt(self.qdims) * (self.values / top)
        total = vector_norm(np.append(sizes, self.unseen / top))
        return float(total / vector_norm(sizes[: self.reduced_dim]))


@dataclass(frozen=True, repr=False)
class BondSelection:
    """Which bond survives a truncation, and what was dropped.

    Pass `bond`, not the whole record, into a jitted function.

    Attributes
    ----------
    bond : GradedSpace
        The kept sectors and degeneracies, for ``svd(t, bond=...)``.
    dense_dim : float
        The sum of qdim times degeneracy, which `max_bond` bounds.
    reduced_dim : int
        The number of multiplets kept.
    kept, discarded : tuple of (magnitude, sector, index in that sector)
        Descending, and without `scale`. The randomized method lists only
        the discarded values that it computed.
    discarded_weight : float
        The sum of qdim times magnitude squared over all that was dropped.
    next_dense_cost : float
        The qdim of `next_multiplet`, or 0.
    max_bond : int or None
        The bound that was asked for.
    scale : float
        The factor that restores the norm if `renorm` was set, else 1.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[3, 0], [0, 4]], [Leg(v, OUT), Leg(v, IN)])
    >>> selection = tenet.linalg.select_bond(t, max_bond=1)
    >>> selection.kept, selection.discarded_weight
    (((4.0, U1Sector(charge=1), 0),), 9.0)
    """

    bond: GradedSpace
    dense_dim: float
    reduced_dim: int
    kept: tuple[Multiplet, ...]
    discarded: tuple[Multiplet, ...]
    discarded_weight: float
    next_dense_cost: float
    max_bond: int | None
    scale: float

    def __getattr__(self, name: str) -> Any:
        """A field that `select` left to be computed when first read."""
        if name not in self.__dataclass_fields__:
            raise AttributeError(f"BondSelection has no attribute {name!r}")
        value = vars(self)[name] = getattr(vars(self)["_cut"], name)
        return value

    @property
    def next_multiplet(self) -> Multiplet | None:
        """The largest value that was dropped, if any."""
        return self.discarded[0] if self.discarded else None

    @property
    def undershoot(self) -> float | None:
        """The part of `max_bond` that was not used, if it was given."""
        if self.max_bond is None:
            return None
        return max(0.0, self.max_bond - self.dense_dim)

    def __repr__(self) -> str:
        """The bond and the loss."""
        return (
            f"BondSelection({self.bond!r}, dense_dim={self.dense_dim:g}, "
            f"discarded_weight={self.discarded_weight:.3g})"
        )

    def _repr_html_(self) -> str:
        """A table for notebooks."""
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
    renorm, bond = request.renorm, space_on(space.labels, ranks)
    cut = Cut(space, values, qdims, sectors, origins, unseen, count, renorm)
    # The fields that are left unset here come from `__getattr__`.
    selection = object.__new__(BondSelection)
    vars(selection).update(bond=bond, max_bond=request.max_bond, _cut=cut)
    return selection, ranks
