# %% [markdown]
# # The singular value decomposition
#
# How strongly are the left legs of a tensor tied to its right legs? The SVD
# answers that:
#
# $$T = U S V^\dagger,\qquad U^\dagger U = V^\dagger V = 1,$$
#
# with $S$ diagonal and non-negative. If $T$ is a quantum state, this is its
# Schmidt decomposition.
#
# Since $T = \bigoplus_c B_c\otimes 1_{d_c}$, an SVD of every $B_c$ *is* an
# SVD of $T$, in which each singular value of $B_c$ appears $d_c$ times. Its
# factors are symmetric tensors again. A dense SVD would not promise that:
# within a degenerate multiplet it returns any basis it likes.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.svd"
"""The singular value decomposition, on a bond that is fixed in advance."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from tenet.arguments import as_choice
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.lowering import Axes, as_bond, frame_of, framed, lower
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor

# %% [markdown]
# The function is the three steps of the [last chapter](01_lowering.py), line
# by line. `t.blocks.svd()` is the loop over the blocks. You have seen it in
# its [plainest form](../2_blocks/08_reference.py).

# %% tags=["export"]
Seed: TypeAlias = int | np.random.Generator


def is_randomized(method: str) -> bool:
    """Accept the name of a method, and say whether it is the random one."""
    return as_choice(method, "method", ("exact", "randomized")) != "exact"


def svd(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    bond: GradedSpace | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = U @ S @ Vh``, with isometric U and Vh.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        The axes that go to U and to Vh; by default the codomain and domain.
    bond : GradedSpace, optional
        Keep only the largest ``bond.degeneracy(c)`` values in each sector,
        which gives the best approximation of those ranks. To choose a bond
        from the values, see `select_bond` and `svd_truncated`.
    fix_phases : bool
        Make the largest entry in each column of U real and positive.
    method : {"exact", "randomized"}
        "randomized" needs `bond`. It is much faster for keeping few of many,
        with an error within about 1% of the best. It needs the tuned NumPy
        kernels; on others, as under a JAX trace, it is the exact method.
    seed : int or numpy.random.Generator
        For the randomized method.

    Returns
    -------
    U : SymmetricTensor
        The left legs, then the bond (``IN``).
    S : SymmetricTensor
        Real and diagonal, descending within each sector. Under a JAX trace
        it has the type of `t`, with no imaginary part.
    Vh : SymmetricTensor
        The bond (``OUT``), then the right legs.

    Raises
    ------
    ValueError
        For NaN or Inf, or a `bond` that is larger than the full one.
    CapabilityError
        If the partition makes anyons cross.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> u, s, vh = tenet.linalg.svd(t)
    >>> tenet.allclose(u @ s @ vh, t)
    True
    """
    t = lower(t, axes)
    frame, found = frame_of(t.structure, as_bond(bond)), t.blocks.svd()
    if is_randomized(method):
        if bond is None:
            raise ValueError(
                "method='randomized' needs a `bond`; see svd_truncated"
            )
        if ranks := frame.ranks:
            rng = np.random.default_rng(seed)
            found = found.sketch(ranks, lambda _: ranks, rng)
    factors = framed(t, frame, found.factors(frame.ranks))
    u, s, vh = gauged(factors, fix_phases)
    return u, s, vh


# %% [markdown]
# Let us split a random singlet of eight spins down the middle. The factors
# multiply back to the *repartitioned* tensor, and $U$ is an isometry.

# %%
from tenet import (
    IN,
    OUT,
    Leg,
    adjoint,
    allclose,
    identity,
    norm,
    repartition,
    to_matrices,
)
from tenet.symmetry import SU2, SU2Sector

spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
state = SymmetricTensor.random([Leg(spin, OUT)] * 8, seed=1)
state = state / norm(state)
halves = (0, 1, 2, 3), (4, 5, 6, 7)

u, s, vh = svd(state, halves)
assert allclose(u @ s @ vh, repartition(state, *halves))
assert allclose(adjoint(u) @ u, identity(s.codomain))
s.legs[0].space

# %% [markdown]
# The reference path, a plain loop over the blocks, finds the same values.

# %%
from tenet import reference

with reference():
    _, plain, _ = svd(state, halves)
print(f"the two paths differ by {norm(plain - s):.0e}")
assert norm(plain - s) < 1e-14

# %% [markdown]
# Six multiplets stand for the sixteen singular values of the dense
# $16\times16$ matrix.

# %%
multiplets = sorted(
    ((sigma, c) for c, b in to_matrices(s).items() for sigma in np.diag(b)),
    reverse=True,
)
repeated = [sigma for sigma, c in multiplets for _ in range(SU2.qdim(c))]
dense = np.linalg.svd(state.to_dense().reshape(16, 16), compute_uv=False)
assert len(multiplets) == 6 and np.allclose(repeated, dense)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
ax.plot(dense, "k.", label="dense SVD")
start = 0
for sigma, c in multiplets:
    stop = start + SU2.qdim(c)
    ax.hlines(
        sigma, start - 0.4, stop - 0.6, f"C{c.two_j // 2}", lw=9, alpha=0.4
    )
    ax.annotate(SU2.describe(c), (start - 0.4, sigma + 0.025))
    start = stop
ax.set(xlabel="index", ylabel="singular value", ylim=(0, 1.2 * dense[0]))
ax.legend()
plt.show()

# %% [markdown]
# ## A smaller bond
#
# With `bond=` we keep only the leading values of each sector. By the
# Eckart-Young theorem no tensor of those ranks comes closer, and the squared
# error is the weight that was left out.

# %%
bond = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(2): 2})
u, kept, vh = svd(state, halves, bond=bond)
error = norm(u @ kept @ vh - repartition(state, *halves))
assert np.isclose(error**2, 1 - norm(kept) ** 2)

# %% [markdown]
# Legs that cannot couple at all still factorize, on an empty bond. An
# algorithm that wanders into such a corner needs no special case.

# %%
scalar = GradedSpace.new(SU2, {SU2Sector(0): 3})
nothing = SymmetricTensor.zeros([Leg(spin, OUT), Leg(scalar, IN)])
u, empty, vh = svd(nothing)
assert empty.shape == (0, 0) and u @ empty @ vh == nothing

# %% [markdown]
# ## Exercises
#
# 1. Find the entanglement entropy $-\sum\sigma^2\ln\sigma^2$ of the two halves
#    from the six multiplets.

# %% tags=["hide-cell"]
entropy = -sum(SU2.qdim(c) * x**2 * np.log(x**2) for x, c in multiplets)
assert np.isclose(entropy, -np.sum(dense**2 * np.log(dense**2)))

# %% [markdown]
# 2. Split off any single spin of `state`. Predict the singular values first.

# %% tags=["hide-cell"]
# One doublet, so the two values are equal: a spin in a singlet is fully mixed.
_, single, _ = svd(state, ([5], [0, 1, 2, 3, 4, 6, 7]))
assert np.allclose(single.to_dense(), np.eye(2) / 2**0.5)
