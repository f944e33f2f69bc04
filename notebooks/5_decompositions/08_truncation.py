# %% [markdown]
# # Truncated decompositions
#
# Now we join the two halves: factorize every block, let the
# [keep rule](07_keep_rule.py) choose the ranks, and pack only what survives.
#
# These functions differ in kind from the others. The *shape* of their result
# depends on the numbers, and JAX must know shapes before it sees numbers. So
# the decision and its use are available apart: `select_bond` decides, outside
# any trace, and `svd(t, bond=...)` applies the decision, anywhere.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.truncation"
"""Decompositions whose bond is chosen from the values."""

from __future__ import annotations

from typing import Any

import numpy as np

from tenet.backends.protocol import Factorization, Ranks
from tenet.cache import cached
from tenet.dense.magnitude import vector_norm
from tenet.errors import StructureChangingError
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.keep_rule import Request, as_request
from tenet.ops.linalg.lowering import (
    Axes,
    frame_with,
    framed,
    full_ranks,
    is_traced,
    lower,
)
from tenet.ops.linalg.selection import BondSelection, select
from tenet.ops.linalg.svd import Seed, is_randomized
from tenet.structure.spaces import GradedSpace, space_on
from tenet.tensor import SymmetricTensor

# %% [markdown]
# There is one path, for the SVD and for `eigh`, on every backend. We ask the
# [factorization](../2_blocks/07_protocol.py) for its values, apply the rule,
# and only then ask for the vectors that are kept.


# %% tags=["export"]
def _decide(
    t: SymmetricTensor, found: Factorization, request: Request
) -> tuple[BondSelection, Ranks]:
    """Apply the keep rule to the values of a factorization of `t`."""
    values, labels, unseen = found.values(), t.structure.labels, 0.0
    if found.residuals:  # what a sketch has missed counts as discarded
        unseen = float(vector_norm(np.sqrt(labels.qdims) * found.residuals))
    space = space_on(labels, list(map(len, values)))
    return select(space, abs(np.concatenate(values)), request, unseen)


def _truncate(
    t: SymmetricTensor, found: Factorization, request: Request, fix: bool
) -> tuple[list[SymmetricTensor], BondSelection]:
    """The factors of `t` that survive, their phases fixed if asked."""
    selection, ranks = _decide(t, found, request)
    first, values, *others = found.factors(ranks)
    buffers = first, values * selection.scale, *others
    frame = frame_with(t.structure, selection.bond)
    return gauged(framed(t, frame, buffers), fix), selection


def _check_concrete(t: SymmetricTensor, name: str, exact: str) -> None:
    """Raise unless the values of `t` can be seen."""
    if is_traced(t):
        raise StructureChangingError(
            f"{name} chooses the bond from the tensor's values, so it cannot "
            "run under jax.jit, grad or vmap. Decide outside, apply inside:\n"
            "    bond = linalg.select_bond(t0, axes, max_bond=...).bond\n"
            f"    linalg.{exact}(t, axes, bond=bond)"
        )


# %% [markdown]
# ## Keeping few of many
#
# With `method="randomized"` each block is only
# [sketched](../6_numpy/04_randomized.py). We start by sharing `max_bond` in
# proportion to the blocks' sizes, and the keep rule then shows which sectors
# need more. What the sketches miss is known exactly, and counts as discarded.
# Only its sum of squares is known, however, so a cutoff in a mode other than
# `"sum2"` and `"rsum2"` takes the exact route.


# %% tags=["export"]
def _factorize(
    name: str, t: SymmetricTensor, request: Request, method: str, seed: Seed
) -> Factorization:
    """The SVD of a lowered tensor, or a sketch that serves the request."""
    _check_concrete(t, name, "svd")
    found, sizes = t.blocks.svd(), full_ranks(t.structure)
    by_weight = request.cutoff is None or "sum2" in request.cutoff_mode
    if not (is_randomized(method) and sizes and by_weight):
        return found
    # A first guess at the share that is kept. Sketches grow if it is too low.
    share, most = 0.05, float(t.structure.labels.qdims @ sizes)
    if request.max_bond is not None:
        share = min(request.max_bond, 0.2 * most) / most
    guess, rng = [share * size for size in sizes], np.random.default_rng(seed)
    return found.sketch(guess, lambda x: _decide(t, x, request)[1], rng)


# %% [markdown]
# ## Three ways to ask
#
# You may want the factors, the decision, or both. All three get their values
# from the very same [stages](../6_numpy/03_svd.py). Another algorithm would
# differ in the last bit, and on a tie that bit decides the bond.


# %% tags=["export"]
def svd_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
    """``U, S, Vh`` as from `svd`, keeping the largest values of all sectors.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
    max_bond : int, optional
        A bound on the *dense* dimension of the bond. Multiplets stay whole,
        so it may be undershot by less than the largest qdim.
    cutoff : float, optional
        At least one of `max_bond` and `cutoff` is needed.
    cutoff_mode : {"abs", "rel", "sum2", "rsum2", "sum1", "rsum1"}
        "abs" keeps values above `cutoff`, and "rel" above that share of the
        largest. "sum2" drops the longest tail whose qdim-weighted squares
        sum to less than `cutoff`, and "rsum2" to less than that share of
        the total; "sum1" and "rsum1" do so without squaring.
    renorm : bool
        Scale S so that the norm is that of `t`.
    min_bond : int, optional
        Keep at least this dense dimension, whatever the cutoff says.
    degeneracy_tol : float, optional
        Do not cut between values that agree to this relative tolerance, if
        that can be avoided within the bounds.
    fix_phases, method, seed
        As in `svd`. With a `cutoff`, "randomized" saves time only in the
        modes "sum2" and "rsum2".

    Raises
    ------
    ValueError
        If nothing would be kept.
    StructureChangingError
        Under a JAX trace; see `select_bond`.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[3, 0], [0, 4]], [Leg(v, OUT), Leg(v, IN)])
    >>> u, s, vh = tenet.linalg.svd_truncated(t, max_bond=1, renorm=True)
    >>> s.legs[0].space, s.data
    (GradedSpace(U1, {1: 1}), array([5.]))
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("svd_truncated", t, request, method, seed)
    (u, s, vh), _ = _truncate(t, found, request, fix_phases)
    return u, s, vh


# %% tags=["export"]
def select_bond(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    method: str = "exact",
    seed: Seed = 0,
) -> BondSelection:
    """The decision that `svd_truncated` makes, for the same arguments.

    ``svd(t, axes, bond=selection.bond)`` applies it, also under JAX.
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("select_bond", t, request, method, seed)
    return _decide(t, found, request)[0]


def svd_with_selection(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor, BondSelection]:
    """``U, S, Vh, selection`` from one factorization.

    It takes the arguments of `svd_truncated`.
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("svd_with_selection", t, request, method, seed)
    (u, s, vh), selection = _truncate(t, found, request, fix_phases)
    return u, s, vh, selection


# %% [markdown]
# The test of a truncation is the dense SVD. At the rank that we reach, our
# error must be the smallest possible, although the dense SVD is free to break
# the symmetry and we are not.

# %%
from tenet import IN, OUT, Leg, adjoint, allclose, dagger, from_matrices, norm
from tenet.ops.linalg.svd import svd
from tenet.symmetry import SU2, U1, SU2Sector

v = GradedSpace.new(SU2, {SU2Sector(0): 4, SU2Sector(2): 4, SU2Sector(4): 2})
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
t = SymmetricTensor.random(
    [Leg(v, OUT), Leg(spin, OUT), Leg(v, IN), Leg(spin, IN)], 3
)
dense = np.linalg.svd(t.to_dense().reshape(52, 52), compute_uv=False)
best = np.sqrt(np.cumsum(dense[::-1] ** 2))[::-1]

ranks, errors = [], []
for max_bond in range(6, 48):
    u, s, vh = svd_truncated(t, max_bond=max_bond)
    ranks.append(s.shape[0])
    errors.append(norm(t - u @ s @ vh))
assert np.allclose(errors, best[ranks])

selection = select_bond(t, max_bond=47)
assert svd(t, bond=selection.bond) == (u, s, vh)
assert np.isclose(selection.discarded_weight, errors[-1] ** 2)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
ax.plot(best, color="lightgray", lw=4, label="dense SVD")
ax.plot(ranks, errors, "o", label="svd_truncated")
ax.set(xlabel="dense rank", ylabel="error")
ax.legend()
plt.show()

# %% [markdown]
# The randomized method has to discover that one of two equally large sectors
# decays far more slowly, and deserves most of the bond.

# %%
rng, decays = np.random.default_rng(0), {0: 0.05, 1: 0.5}
wide = GradedSpace.new(U1, dict.fromkeys(decays, 200))
large = from_matrices(
    [Leg(wide, OUT), Leg(wide, IN)],
    {
        q: np.linalg.qr(rng.normal(size=(200, 200)))[0]
        * np.exp(-rate * np.arange(200))
        for q, rate in decays.items()
    },
)
u, s, vh, found = svd_with_selection(large, max_bond=40, method="randomized")
best = select_bond(large, max_bond=40)
assert found.bond == best.bond == GradedSpace.new(U1, {0: 36, 1: 4})
assert np.isclose(found.discarded_weight, norm(large - u @ s @ vh) ** 2)
assert found.discarded_weight < 1.01 * best.discarded_weight

# %% [markdown]
# ## Keeping the signs
#
# The singular values of a Hermitian map are the magnitudes of its
# eigenvalues. An SVD hides the signs in $U$ and $V$, which then differ. To
# truncate a corner matrix or an indefinite operator with *one* isometry, rank
# by $|w|$ and keep $w$.


# %% tags=["export"]
def eigh_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
    check: bool = True,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``W, V`` as from `eigh`, keeping the eigenvalues of largest magnitude.

    The bounds are those of `svd_truncated`, applied to ``abs(w)``. W keeps
    the signs, and descends in magnitude within each sector.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> h = tenet.from_dense([[3, 0], [0, -4]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eigh_truncated(h, max_bond=1)[0].data
    array([-4.])
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower_hermitian(t, axes, check, "eigh_truncated")
    _check_concrete(t, "eigh_truncated", "eigh")
    (v, w), _ = _truncate(t, t.blocks.eigh(), request, fix_phases)
    return w, v


# %%
h = t + dagger(t)
w, vectors = eigh_truncated(h, max_bond=20)
u, s, vh = svd_truncated(h, max_bond=20)
assert w.data.min() < 0 and np.allclose(abs(w.data), s.data)
assert allclose(vectors @ w @ adjoint(vectors), u @ s @ vh)

# %% [markdown]
# ## Exercises
#
# 1. Truncate `t` to a dense bond of 20 so that its norm does not change.

# %% tags=["hide-cell"]
u, s, vh = svd_truncated(t, max_bond=20, renorm=True)
assert np.isclose(norm(u @ s @ vh), norm(t))

# %% [markdown]
# 2. A whole sector can vanish from the bond. Does `t - U @ S @ Vh` still work?

# %% tags=["hide-cell"]
pair = GradedSpace.new(U1, {0: 1, 1: 1})
lopsided = from_matrices(
    [Leg(pair, OUT), Leg(pair, IN)], {0: [[1]], 1: [[1e-14]]}
)
u, s, vh = svd_truncated(lopsided, cutoff=1e-10)
# Yes: the outer legs are unchanged, and the product is zero in that sector.
assert s.legs[0].space == GradedSpace.new(U1, {0: 1})
assert norm(lopsided - u @ s @ vh) == 1e-14

# %% [markdown]
# ## As methods
#
# `t.as_map()` offers every function of `tenet.linalg` as a method, on the
# tensor's own partition.

# %% tags=["export"] module="tenet.ops.linalg.map_view"
"""The functions of tenet.linalg as methods of a tensor."""

import functools
import inspect
from collections.abc import Callable

import tenet


class MapView:
    """A tensor seen as a map; ``view.f(...)`` is ``tenet.linalg.f(t, ...)``.

    Examples
    --------
    >>> u, s, vh = tenet.identity(GradedSpace.new(U1, {0: 2})).as_map().svd()
    >>> s.shape
    (2, 2)
    """

    def __init__(self, tensor: SymmetricTensor) -> None:
        """View a tensor on its own partition."""
        self.tensor = tensor
        self.codomain, self.domain = tensor.codomain, tensor.domain

    def __getattr__(self, name: str) -> Any:
        """The function of that name, bound to the tensor."""
        if name not in tenet.linalg.__all__:
            raise AttributeError(f"tenet.linalg has no function {name!r}")
        function = getattr(tenet.linalg, name)
        axes = (None,) if _takes_axes(function) else ()
        return functools.partial(function, self.tensor, *axes)

    def __repr__(self) -> str:
        """The two sides."""
        return f"MapView(codomain={self.codomain}, domain={self.domain})"

    def __dir__(self) -> list[str]:
        """The attributes and the functions, for completion."""
        return [*vars(self), *filter(str.islower, tenet.linalg.__all__)]


@cached()
def _takes_axes(function: Callable[..., object]) -> bool:
    """Whether the second argument is a partition."""
    return list(inspect.signature(function).parameters)[1:2] == ["axes"]


# %%
assert MapView(t).svd() == svd(t)
