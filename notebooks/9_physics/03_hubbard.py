# %% [markdown]
# # The Hubbard chain: the same DMRG, on fermions
#
# Electrons hop along a chain, and repel each other when they share a site:
#
# $$H = -\sum_{j,\sigma}\big(c^\dagger_{j\sigma}c_{j+1,\sigma}
# + \text{h.c.}\big) + U\sum_j n_{j\uparrow}n_{j\downarrow}.$$
#
# A program for spins usually needs surgery before it can treat fermions. Ours
# needs none, so we borrow it from the [last chapter](02_dmrg.py) as it stands.

# %%
from functools import partial, reduce

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse as sparse

import tenet
from book.reuse import algorithm_of
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, adjoint, einsum
from tenet.symmetry import SU2, U1, SU2Sector, fZ2

dmrg = algorithm_of("9_physics/02_dmrg.py").dmrg

# %% [markdown]
# ## The site
#
# The symmetry is fermion parity, charge and spin. We count charge from half
# filling, so that the state we want is neutral. Sectors are sorted, which puts
# the basis in the order: empty, double, up, down.
#
# The two creation operators form one doublet that carries an odd parity and a
# unit of charge. Joining its extra leg to that of its adjoint sums over the
# spin.

# %%
scalar, doublet = SU2Sector(0), SU2Sector(1)
site = GradedSpace.new(
    fZ2 * U1 * SU2, {(0, -1, scalar): 1, (0, 1, scalar): 1, (1, 0, doublet): 1}
)
legs = Leg(site, OUT), Leg(site, IN)

create = np.zeros((2, 4, 4))  # spin, new state, old state
create[0, 2, 0] = create[0, 1, 3] = create[1, 3, 0] = 1
create[1, 1, 2] = -1  # down then up is minus up then down
c_dagger = tenet.charged_operator(create, legs, charge=(1, 1, doublet))
hop = einsum("qac,qdb->abcd", c_dagger, adjoint(c_dagger))

# %% [markdown]
# Our DMRG takes one term for all bonds, so each bond gets half the repulsion
# of its two sites. The end sites are then left with $U/2$, and we define the
# chain that way.

# %%
one = tenet.identity(site)
double = tenet.from_dense(np.diag([0, 1, 0, 0]), legs)
on_site = tenet.tensor_product(double, one) + tenet.tensor_product(one, double)


def hubbard(u: float) -> SymmetricTensor:
    return u / 2 * on_site - hop - tenet.dagger(hop)


# %% [markdown]
# ## Against exact diagonalisation
#
# For the truth we write out twelve fermion modes with Jordan-Wigner strings,
# in the old way, and keep the states with six electrons.


# %%
def diagonalised(sites: int, u: float) -> float:
    lower, string, modes = [[0, 1], [0, 0]], np.diag([1, -1]), 2 * sites
    kron = partial(sparse.kron, format="csr")
    c = [
        reduce(kron, [string] * k + [lower, sparse.eye(2 ** (modes - k - 1))])
        for k in range(modes)
    ]
    n = [x.T @ x for x in c]
    hopping = sum(c[k].T @ c[k + 2] for k in range(modes - 2))
    share = [0.5, *[1] * (sites - 2), 0.5]
    repulsion = sum(x * n[2 * j] @ n[2 * j + 1] for j, x in enumerate(share))
    half_filled = sum(n).diagonal() == sites
    h = (u * repulsion - hopping - hopping.T)[half_filled][:, half_filled]
    return sparse.linalg.eigsh(h, 1, which="SA")[0][0]


energies, _ = dmrg(hubbard(4), sites=6, max_bond=64)
assert abs(energies[-1] - diagonalised(6, 4)) < 1e-10

# %% [markdown]
# ## Against free electrons
#
# At $U = 0$ the electrons fill the lower half of the standing waves. That is
# easy with pencil and paper, but it is the hardest case for DMRG, as both
# charge and spin are gapless.

# %%
sites = 12
free = -4 * np.cos(np.pi * np.arange(1, sites // 2 + 1) / (sites + 1)).sum()
runs = {
    max_bond: dmrg(hubbard(0), sites, max_bond) for max_bond in (32, 100, 300)
}
errors = {
    max_bond: np.array(found) - free for max_bond, (found, _) in runs.items()
}
assert 0 < errors[300].min() < 1e-6 and errors[32].min() > 1e-3

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for max_bond, error in errors.items():
    ax.semilogy(error, label=f"max_bond={max_bond}")
ax.set(xlabel="step", ylabel="error of the energy")
ax.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. For two sites, the energy is $(V - \sqrt{V^2 + 16})/2$ with $V = U/2$. Get
#    it from `hubbard` with one call.

# %% tags=["hide-cell"]
levels = tenet.to_matrices(tenet.linalg.eigvalsh(hubbard(6)))[
    site.provider.unit
]
assert np.isclose(levels[0, 0], (3 - 5) / 2)

# %% [markdown]
# 2. Does the repulsion raise or lower the entanglement of the two halves?

# %% tags=["hide-cell"]
# It lowers it, by freezing the charge. The purity tr(ρ²) rises.
states = runs[100][1], dmrg(hubbard(8), sites, 100)[1]
weak, strong = (tenet.norm(s @ s) ** 2 for s in states)
assert strong > weak
