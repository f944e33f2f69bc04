# %% [markdown]
# # The Heisenberg chain: DMRG
#
# What is the ground state of $H = \sum_j\mathbf S_j\cdot\mathbf S_{j+1}$? The
# density matrix renormalisation group finds it by working on two sites at a
# time. All the sites to their left are summarised by one leg $l$, holding the
# few hundred states that matter, and those to the right by a leg $r$:
#
# ```text
#         l   s₁                    ┌────┐          ┌────┐
#         │   │                     │left│  s₁  s₂  │right
#       ┌─┴───┴─┐                   └─┬──┘  │   │   └──┬─┘
#       │   θ   │       for the       └─ l ─┴─θ─┴─ r ──┘
#       └─┬───┬─┘       state
#         r   s₂
# ```
#
# We find the best $\theta$, split it with a truncated SVD, and absorb one site
# into the left block. Then we do the same one step to the right.
#
# We read $\theta$ as a map from the right half to the left half. Its adjoint
# is then the same state seen in a mirror, so one set of functions serves both
# directions. They use nothing but composition, tensor products and bends. No
# legs ever cross, and the next two chapters will run this very code on
# fermions and on anyons.
#
# ## Blocks
#
# A block holds the Hamiltonian of its sites and of the next one, on the legs
# $(l, s)$. To absorb $s$ with an isometry $U$, we rotate that Hamiltonian to
# the new basis, and add the bond to the following site.

# %% tags=["algorithm"]
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from tqdm import tqdm

import tenet
from tenet import (
    GradedSpace,
    SymmetricTensor,
    adjoint,
    identity,
    linalg,
    repartition,
    tensor_product,
)


class Block(NamedTuple):
    h: SymmetricTensor  # one bond's term, as seen from this end
    energy: SymmetricTensor  # the Hamiltonian on (l, s)
    bond: SymmetricTensor  # the next term, on (l, s, next s)
    isometry: SymmetricTensor | None  # from l to the previous (l, s)


def first_block(h: SymmetricTensor) -> Block:
    nothing = identity(GradedSpace.new(h.provider, {h.provider.unit: 1}))
    one = tensor_product(nothing, identity(h.legs[0]))
    return Block(h, 0 * one, tensor_product(nothing, h), None)


def grown(block: Block, u: SymmetricTensor) -> Block:
    site = identity(block.h.legs[0])
    lifted = tensor_product(u, site)
    energy = tensor_product(adjoint(u) @ block.energy @ u, site)
    energy = energy + adjoint(lifted) @ block.bond @ lifted
    return Block(
        block.h, energy, tensor_product(identity(u.domain), block.h), u
    )


# %% [markdown]
# ## The best $\theta$
#
# The Hamiltonian has three parts: the left block, the right block, and the
# bond between $s_1$ and $s_2$, for which we bend $s_2$ up and back. A few
# steps of Lanczos's method improve $\theta$. They need not converge, as we
# will be back.


# %% tags=["algorithm"]
def improved(
    theta: SymmetricTensor, left: Block, right: Block, steps: int
) -> tuple[float, SymmetricTensor]:
    def apply(x: SymmetricTensor) -> SymmetricTensor:
        middle = left.bond @ repartition(x, (0, 1, 3), (2,))
        return (
            left.energy @ x
            + x @ right.energy
            + repartition(middle, (0, 1), (3, 2))
        )

    basis, diagonal, beside = [theta / tenet.norm(theta)], [], []
    while True:
        w = apply(basis[-1])
        diagonal.append(tenet.inner(basis[-1], w).real)
        for v in basis[::-1]:
            w = w - tenet.inner(v, w) * v
        if len(basis) == steps or (size := tenet.norm(w)) < 1e-8:
            break
        basis.append(w / size)
        beside.append(size)
    energies, vectors = eigh_tridiagonal(diagonal, beside)
    return energies[0], sum(
        (c * v for c, v in zip(vectors[:, 0], basis)), 0 * theta
    )


# %% [markdown]
# ## Growing and sweeping
#
# We build the chain from both ends, adding two sites in the middle each time.
# Then we sweep. After each split, $SV^\dagger$ and the right block's isometry
# give the same state one site further on, which is an excellent starting
# guess. At the end of the chain we look in the mirror and carry on.


# %% tags=["algorithm"]
def dmrg(
    h: SymmetricTensor, sites: int, max_bond: int, sweeps: int = 4
) -> tuple[list[float], SymmetricTensor]:
    """The energy after every step of the sweeps, and the S in the middle."""
    mirrored = repartition(h, (3, 2), (1, 0), planar=True)
    lefts, rights = [first_block(h)], [first_block(mirrored)]
    while True:
        legs = lefts[-1].energy.codomain + rights[-1].energy.domain
        theta = SymmetricTensor.random(legs, seed=0)
        _, theta = improved(theta, lefts[-1], rights[-1], steps=16)
        if 2 * len(lefts) >= sites:
            break
        u, s, vh = linalg.svd_truncated(theta, max_bond=max_bond)
        lefts.append(grown(lefts[-1], u))
        rights.append(grown(rights[-1], adjoint(vh)))

    energies = []
    for _ in tqdm(range(sweeps * (sites - 2)), mininterval=2):
        if len(rights) == 1:
            lefts, rights, theta = rights, lefts, adjoint(theta)
        u, s, vh = linalg.svd_truncated(theta, max_bond=max_bond)
        if len(lefts) == len(rights):
            middle = s
        lefts.append(grown(lefts[-1], u))
        theta = repartition(s @ vh, (0, 2), (1,)) @ adjoint(
            rights.pop().isometry
        )
        energy, theta = improved(theta, lefts[-1], rights[-1], steps=6)
        energies.append(energy)
    return energies, middle


# %% [markdown]
# ## Twelve spins
#
# The chain is small enough to diagonalise without any tensors.

# %%
import matplotlib.pyplot as plt
import scipy.sparse as sparse

from tenet import IN, OUT, Leg
from tenet.symmetry import SU2, U1, SU2Sector

exchange = np.eye(4)[[0, 2, 1, 3]] / 2 - np.eye(4) / 4
terms = (
    sparse.kron(
        sparse.kron(sparse.eye(2**j), exchange), sparse.eye(2 ** (10 - j))
    )
    for j in range(11)
)
(exact,), _ = sparse.linalg.eigsh(sum(terms), 1, which="SA")


def heisenberg(site: GradedSpace) -> SymmetricTensor:
    legs = [Leg(site, OUT)] * 2 + [Leg(site, IN)] * 2
    return tenet.from_dense(exchange.reshape(2, 2, 2, 2), legs)


with_spin = heisenberg(GradedSpace.new(SU2, {SU2Sector(1): 1}))
energies, _ = dmrg(with_spin, sites=12, max_bond=64)
assert abs(energies[-1] - exact) < 1e-10 and abs(exact + 5.14209063) < 1e-8

# %% [markdown]
# ## What multiplets save
#
# Now a longer chain, once with all of $SU(2)$ and once with only the conserved
# $S^z$. Nothing changes but the site's space. At equal dense dimension the
# energies agree, but $SU(2)$ gets there with a third of the multiplets, and a
# small fraction of the numbers.

# %%
with_charge = heisenberg(GradedSpace.new(U1, {-1: 1, 1: 1}))
best, s = dmrg(with_spin, sites=32, max_bond=160)
runs = {
    name: [dmrg(h, 32, max_bond, sweeps=3) for max_bond in (16, 32, 64)]
    for name, h in {"SU(2)": with_spin, "U(1)": with_charge}.items()
}
(spin_energies, spin_s), (charge_energies, charge_s) = (
    x[-1] for x in runs.values()
)
assert abs(min(spin_energies) - min(charge_energies)) < 1e-7
assert (
    spin_s.legs[0].space.reduced_dim < 0.4 * charge_s.legs[0].space.reduced_dim
)
assert spin_s.data.size < 0.2 * charge_s.data.size

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(
    1, 2, figsize=(7.5, 3.2), layout="constrained"
)
for name, found in runs.items():
    counts = [x.legs[0].space.reduced_dim for _, x in found]
    left.loglog(
        counts, [min(e) - min(best) for e, _ in found], "o-", label=name
    )
left.set(xlabel="multiplets kept", ylabel="error of the energy")
left.set_xticks([8, 16, 32, 64], [8, 16, 32, 64])
left.minorticks_off()
left.legend()
tenet.plot.spectrum(s, ax=right)
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. The bond in the middle of 32 sites holds only whole spins. What does it
#    hold for 14 sites?

# %% tags=["hide-cell"]
_, s = dmrg(with_spin, sites=14, max_bond=32, sweeps=2)
# Seven spins one half can only add up to a half-integer.
assert all(c.two_j % 2 for c, _ in s.legs[0].space.sectors)

# %% [markdown]
# 2. For spin 1, take $h$ to be the projector onto total spin 2. This is the
#    AKLT chain. What are its energy and its bond dimension?

# %% tags=["hide-cell"]
pair = identity([GradedSpace.new(SU2, {SU2Sector(2): 1})] * 2)
aklt = tenet.from_matrices(pair.legs, {SU2Sector(4): [[1]]})
energies, s = dmrg(aklt, sites=10, max_bond=12)
# Zero, with four states: a spin 1/2 on the bond, times one shared by the ends.
assert abs(energies[-1]) < 1e-10 and linalg.rank(s, rtol=1e-5) == 4
