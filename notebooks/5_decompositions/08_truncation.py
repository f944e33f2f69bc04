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

from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from tenet.backends.numpy.backend import (
    eigh_blocks,
    finish_eigh,
    finish_svd,
    svd_stages,
)
from tenet.backends.numpy.randomized import Sketch, sketch_blocks
from tenet.backends.numpy.svd import Staged
from tenet.backends.protocol import Ranks, backend_of
from tenet.blocks.packing import Matrix
from tenet.dense.magnitude import vector_norm
from tenet.errors import StructureChangingError
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.gauge import Factors, gauged
from tenet.ops.linalg.keep_rule import Request, as_request
from tenet.ops.linalg.lowering import Axes, around, full_ranks, lower
from tenet.ops.linalg.selection import BondSelection, select
from tenet.ops.linalg.svd import is_randomized
from tenet.structure.layout import Structure
from tenet.structure.spaces import GradedSpace, space_on
from tenet.tensor import (
    SymmetricTensor,
    check_tensor,
    derived,
    stored,
    wrap,
    wrap_spectrum,
)

# %% tags=["export"]
Seed: TypeAlias = int | np.random.Generator


def on_host(
    t: SymmetricTensor, name: str, exact: str = "svd"
) -> SymmetricTensor:
    """The tensor on NumPy, where shapes may depend on values."""
    check_tensor(t)
    backend = backend_of(data := t.data)
    if backend.is_traced(data):
        raise StructureChangingError(
            f"{name} chooses the bond from the tensor's values, so it cannot "
            "run under jax.jit, grad or vmap. Decide outside, apply inside:\n"
            "    bond = linalg.select_bond(t0, axes, max_bond=...).bond\n"
            f"    linalg.{exact}(t, axes, bond=bond)"
        )
    return t if backend.name == "numpy" else t.to_backend("numpy")


def like(t: SymmetricTensor, factors: Factors, fix_phases: bool) -> Factors:
    """The factors in the wanted gauge, back on the backend of `t`."""
    factors = gauged(factors, fix_phases)
    if (backend := backend_of(stored(t))).name == "numpy":
        return factors
    moved = [
        derived(x.structure, backend.beside(x.data, t.data), x)
        for x in factors
    ]
    return cast("Factors", tuple(moved))


def decide(
    structure: Structure,
    values: list[Matrix],
    request: Request,
    unseen: float = 0.0,
) -> tuple[BondSelection, Ranks]:
    space = space_on(structure.labels, list(map(len, values)))
    return select(space, abs(np.concatenate(values)), request, unseen)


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
def sketched(
    structure: Structure, data: Matrix, request: Request, seed: Seed
) -> tuple[list[Staged], BondSelection, Ranks]:
    qdims, sizes = structure.labels.qdims, np.array(full_ranks(structure))

    def cut(found: list[Sketch]) -> tuple[BondSelection, Ranks]:
        unseen = vector_norm(np.sqrt(qdims) * [x.residual for x in found])
        return decide(structure, [x.s for x in found], request, float(unseen))

    share = (
        0.05
        if request.max_bond is None
        else min(request.max_bond, 2**62) / (qdims @ sizes)
    )
    guess = (min(share, 0.2) * sizes).tolist()
    rng = np.random.default_rng(seed)
    found = sketch_blocks(
        data, structure.packing, guess, lambda x: cut(x)[1], rng
    )
    return [x.staged for x in found], *cut(found)


class Decided(NamedTuple):
    """An SVD whose bond is chosen, and whose vectors are still to come."""

    structure: Structure
    data: Matrix
    blocks: list[Staged]
    selection: BondSelection
    ranks: Ranks

    def factors(
        self,
    ) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
        structure, data, blocks, selection, ranks = self
        left, middle, right, _ = around(structure, selection.bond, ranks)
        u, s, vh = finish_svd(blocks, ranks, data, structure.packing)
        return (
            wrap(left, u),
            wrap_spectrum(middle, s * selection.scale, data),
            wrap(right, vh),
        )


def factorize(
    name: str,
    t: SymmetricTensor,
    axes: Axes,
    request: Request,
    method: str,
    seed: Seed,
) -> Decided:
    _, structure, data = lower(on_host(t, name), axes)
    by_weight = request.cutoff is None or request.cutoff_mode[-1] == "2"
    if is_randomized(method) and data.size and by_weight:
        return Decided(
            structure, data, *sketched(structure, data, request, seed)
        )
    blocks = svd_stages(data, structure.packing)
    cut = decide(structure, [s for s, _ in blocks], request)
    return Decided(structure, data, blocks, *cut)


# %% [markdown]
# ## Three ways to ask
#
# You may want the factors, the decision, or both. All three get their values
# from the very same [stages](../6_numpy/04_svd.py). Another algorithm would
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
    found = factorize("svd_truncated", t, axes, request, method, seed)
    return like(t, found.factors(), fix_phases)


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
    return factorize("select_bond", t, axes, request, method, seed).selection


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
    found = factorize("svd_with_selection", t, axes, request, method, seed)
    return *like(t, found.factors(), fix_phases), found.selection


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
    name = "eigh_truncated"
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol, "eigh"
    )
    _, structure, data = lower_hermitian(
        on_host(t, name, "eigh"), axes, check, name
    )
    factors = eigh_blocks(data, structure.packing)
    selection, ranks = decide(structure, [w for w, _ in factors], request)
    frame = around(structure, selection.bond, ranks)
    w, v = finish_eigh(factors, ranks, structure.packing)
    pair = (
        wrap(frame.left, v),
        wrap_spectrum(frame.middle, w * selection.scale, data),
    )
    return like(t, pair, fix_phases)[::-1]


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
        self.tensor = tensor
        self.codomain, self.domain = tensor.codomain, tensor.domain

    def __getattr__(self, name: str) -> Any:
        if name not in tenet.linalg.__all__:
            raise AttributeError(f"tenet.linalg has no function {name!r}")
        function = getattr(tenet.linalg, name)
        axes = (None,) if takes_axes(function) else ()
        return functools.partial(function, self.tensor, *axes)

    def __repr__(self) -> str:
        return f"MapView(codomain={self.codomain}, domain={self.domain})"

    def __dir__(self) -> list[str]:
        return [*vars(self), *filter(str.islower, tenet.linalg.__all__)]


@functools.cache
def takes_axes(function: Any) -> bool:
    return list(inspect.signature(function).parameters)[1:2] == ["axes"]


# %%
assert MapView(t).svd() == svd(t)
