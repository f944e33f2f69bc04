# %% [markdown]
# # What to keep
#
# Tensor-network algorithms live by throwing small singular values away. For
# one matrix the rule is plain: sort them and cut. With a symmetry there are
# two twists.
#
# - The sectors **compete**. How many values each one keeps is an outcome, so
#   the cut goes through one list of all values.
# - A value in sector $c$ stands for $d_c$ equal ones. It *ranks* by its bare
#   size $\sigma$, but it *costs* $d_c$ of the bond dimension, and dropping it
#   *loses* the weight $d_c\sigma^2$.
#
# ## The request
#
# `max_bond` bounds the dense dimension $\sum_c d_c m_c$. A `cutoff` is read in
# one of six ways, which carry quimb's names:
#
# | `cutoff_mode` | Drops |
# |---|---|
# | `"abs"` | every $\sigma\le$ `cutoff` |
# | `"rel"` | every $\sigma\le$ `cutoff` $\cdot\,\sigma_\max$ |
# | `"sum2"` | the longest tail with $\sum d\sigma^2 <$ `cutoff` |
# | `"rsum2"` (default) | the same, as a share of the whole sum |
# | `"sum1"`, `"rsum1"` | likewise with $\sum d\sigma$ |
#
# Given both bounds, the stricter one wins. Two options refine the cut:
#
# - `min_bond` overrules the cutoff until the bond has that dense dimension.
# - `degeneracy_tol` treats neighbours within that relative distance as one
#   group, and cuts before a group rather than through it. A cut through one
#   would break a symmetry that the tensor does not declare.
#
# Neither ever exceeds `max_bond`. If there is no clean cut further up that
# leaves enough, we look further down, and failing that cut through the group.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.keep_rule"
"""The one rule that decides which values survive a truncation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import tenet
from tenet.arguments import as_choice, as_flag, as_integer, as_tolerance
from tenet.blocks.packing import Indices, Matrix
from tenet.dense.magnitude import vector_norm
from tenet.dense.scaling import rescaled
from tenet.structure.spaces import GradedSpace, space_on
from tenet.symmetry.protocol import Sector

# %% tags=["export"]
MODES = ("abs", "rel", "sum2", "rsum2", "sum1", "rsum1")
HUGE = 2**62  # more than any bond; Python's largest integers overflow a float


class Request(NamedTuple):
    """The bounds on a truncation; see `svd_truncated`."""

    max_bond: int | None
    cutoff: float | None
    cutoff_mode: str
    renorm: bool
    min_bond: int | None
    degeneracy_tol: float | None


def as_request(
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
) -> Request:
    """Check the bounds."""
    if max_bond is None and cutoff is None:
        raise ValueError(
            "give max_bond or cutoff; `svd` and `eigh` keep everything"
        )
    if max_bond is not None:
        max_bond = as_integer(max_bond, "max_bond", 1)
    if cutoff is not None:
        cutoff = as_tolerance(cutoff, "cutoff")
    if min_bond is not None:
        min_bond = as_integer(min_bond, "min_bond", 0)
        if max_bond is not None and min_bond > max_bond:
            raise ValueError(
                f"min_bond={min_bond} exceeds max_bond={max_bond}"
            )
    if degeneracy_tol is not None:
        degeneracy_tol = as_tolerance(degeneracy_tol, "degeneracy_tol")
    mode = as_choice(cutoff_mode, "cutoff_mode", MODES)
    renorm = as_flag(renorm, "renorm")
    return Request(max_bond, cutoff, mode, renorm, min_bond, degeneracy_tol)


# %% [markdown]
# ## The cut
#
# Every bound keeps a prefix of the sorted list, so the rule is one number.
# Tails are summed from the small end, where no digits are lost. The relative
# modes first scale by a power of two, which is exact, so that $\sigma^2$ can
# neither overflow nor vanish.


# %% tags=["export"]
def _count_by_cutoff(
    values: Matrix, qdims: Matrix, unseen: float, cutoff: float, mode: str
) -> int:
    """How many of the descending values the cutoff alone would keep."""
    if mode[0] == "r" and not 1e-100 < values[0] < 1e100:
        exponent = -math.frexp(values[0])[1]
        values = rescaled(values, exponent)
        unseen = math.ldexp(unseen, exponent)
    if mode in ("abs", "rel"):
        limit = cutoff * float(values[0]) if mode == "rel" else cutoff
        return int(np.count_nonzero(values > limit))
    with np.errstate(over="ignore"):
        weights = qdims * (values * values if mode[-1] == "2" else values)
        tails = np.add.accumulate(weights[::-1]) + unseen * unseen
    budget = cutoff * float(tails[-1]) if mode[0] == "r" else cutoff
    return len(values) - int(tails.searchsorted(budget))


def _clean_cut(
    values: Matrix, tolerance: float, count: int, least: int, most: int
) -> int:
    """The nearest cut between two groups, and by preference an earlier one."""
    gaps = values[:-1] - values[1:] > tolerance * values[:-1]
    cuts = np.flatnonzero(np.append(gaps, True)) + 1
    earlier = cuts[(cuts >= least) & (cuts <= count)]
    later = cuts[(cuts > count) & (cuts <= most)]
    if earlier.size:
        return int(earlier[-1])
    return int(later[0]) if later.size else count


def count_kept(
    values: Matrix, qdims: Matrix, request: Request, unseen: float = 0.0
) -> int:
    """How many of the descending values survive.

    `unseen` is the norm of any further values that were never computed.
    """
    max_bond, cutoff, mode, _, min_bond, degeneracy_tol = request
    dims, least = np.add.accumulate(qdims), 0
    # The slack forgives rounding in irrational dimensions.
    count = most = int(dims.searchsorted(min(max_bond or HUGE, HUGE) + 1e-9))
    if min_bond:
        too_few = int(dims.searchsorted(min(min_bond, HUGE) - 1e-9))
        least = min(most, too_few + 1)
    if cutoff is not None:
        wanted = _count_by_cutoff(values, qdims, unseen, cutoff, mode)
        count = min(most, max(least, wanted))
    if count and degeneracy_tol is not None:
        count = _clean_cut(values, degeneracy_tol, count, least, most)
    return count


# %%
values, ones = np.array([4.0, 2, 1]), np.ones(3)
counts = [
    count_kept(values, ones, as_request(None, 0.3, m, False)) for m in MODES
]
assert dict(zip(MODES, counts)) == {
    "abs": 3,
    "rel": 2,
    "sum2": 3,
    "rsum2": 1,
    "sum1": 3,
    "rsum1": 2,
}
assert (
    count_kept(1e200 * values, ones, as_request(None, 0.3, "rsum2", False))
    == 1
)

pair = np.array([1.0, 0.5, 0.5])
assert count_kept(pair, ones, as_request(max_bond=2)) == 2
assert count_kept(pair, ones, as_request(max_bond=2, degeneracy_tol=1e-8)) == 1
assert count_kept(pair, ones, as_request(cutoff=0.9, min_bond=2)) == 2

# %% [markdown]
# ## The record
#
# The decision is worth keeping, since the discarded weight is the usual
# measure of convergence. That weight is summed from the discarded values
# themselves. The tempting $\lVert T\rVert^2 - \lVert T_\text{kept}\rVert^2$
# has no digits left below $10^{-16}$.
#
# Listing thousands of values as Python objects would take longer than a
# small SVD, so the record holds arrays, and computes the rest when asked.

# %% tags=["export"] module="tenet.ops.linalg.selection"
"""The outcome of a truncation."""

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


# %% [markdown]
# A stable sort settles ties by the order of the sectors, and then by index,
# so the same numbers always give the same bond.


# %% tags=["export"]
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


# %% [markdown]
# ## Why the bond can come out smaller than you asked
#
# Take a singlet of size 1 and a triplet of size 0.8, with room for three
# states. The singlet goes first. The triplet then no longer fits, and
# keeping a part of it would break the symmetry, so the walk stops with two
# places unused. It does not look further for something cheaper. That way a
# larger `max_bond` always keeps whatever a smaller one kept.

# %%
from tenet.symmetry import SU2, SU2Sector

space = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(2): 1})
selection, _ = select(
    space, np.array([1, 0.8]), as_request(3, None, "abs", False)
)
assert selection.undershoot == 2 and selection.next_dense_cost == 3
assert np.isclose(selection.discarded_weight, 3 * 0.8**2)
selection

# %% [markdown]
# The result is the best approximation of the rank that it *reaches*, here
# one. It is not the best within the budget: the triplet alone would have
# fitted, and lost less. The shortfall is always below the largest $d_c$, and
# for charges it is zero.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

space = GradedSpace.new(SU2, {SU2Sector(2 * j): 4 - j for j in range(4)})
magnitudes = np.concatenate(
    [np.exp(-0.8 * j - 1.1 * np.arange(4 - j)) for j in range(4)]
)
budgets = np.arange(1, space.dim + 1)
reached = [
    select(space, magnitudes, as_request(d, None, "abs", False))[0].dense_dim
    for d in budgets
]
assert all(0 <= d - got < 7 for d, got in zip(budgets, reached))
fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
ax.plot(budgets, budgets, color="lightgray")
ax.step(budgets, reached, where="post")
ax.set(xlabel="max_bond", ylabel="dense dimension kept")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Which `cutoff` and mode bound the *relative error* of the truncated
#    tensor by $10^{-1}$?

# %% tags=["hide-cell"]
# The discarded weight is the squared error, so: "rsum2" with 1e-2.
selection, _ = select(
    space, magnitudes, as_request(None, 1e-2, "rsum2", False)
)
total = sum(
    SU2.qdim(c) * x**2 for x, c, _ in selection.kept + selection.discarded
)
assert 0 < (selection.discarded_weight / total) ** 0.5 < 0.1

# %% [markdown]
# 2. With values 1 and $10^{-10}$, find the discarded weight by subtraction.

# %% tags=["hide-cell"]
pair = GradedSpace.new(SU2, {SU2Sector(0): 2})
selection, _ = select(
    pair, np.array([1, 1e-10]), as_request(1, None, "abs", False)
)
assert (1**2 + 1e-10**2) - 1**2 == 0
assert np.isclose(selection.discarded_weight, 1e-20, atol=0)
