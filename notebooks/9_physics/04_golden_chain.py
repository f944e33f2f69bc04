# %% [markdown]
# # The golden chain
#
# The Heisenberg chain favours neighbours that fuse to a singlet. Replace each
# spin by a Fibonacci anyon, favour neighbours that fuse to the vacuum, and you
# have the *golden chain*:
#
# $$H = -\sum_j \Pi^{(1)}_{j,j+1}.$$
#
# Its states are not a tensor product of sites, and no dense array describes
# it. Yet as a symmetric tensor the term is a single number, and [our
# DMRG](02_dmrg.py) runs on it unchanged.

# %%
import itertools

import matplotlib.pyplot as plt
import numpy as np

import tenet
from book.reuse import algorithm_of
from tenet import GradedSpace
from tenet.symmetry import Fibonacci

dmrg = algorithm_of("9_physics/02_dmrg.py").dmrg

pair = tenet.identity([GradedSpace.new(Fibonacci, {"tau": 1})] * 2)
h = tenet.from_matrices(pair.legs, {"I": [[-1]]})

# %% [markdown]
# ## The truth, in the fusion basis
#
# A basis state is a path of running totals, from the vacuum to the vacuum, in
# which the vacuum never comes twice in a row:
#
# ```text
#       τ    τ    τ    τ    τ    τ
#       │    │    │    │    │    │
#   1 ──┴────┴────┴────┴────┴────┴── 1
#         τ    x₂   x₃   x₄   τ
# ```
#
# Two neighbours can fuse to the vacuum only if the totals before and after
# them are equal, say $a$. The projector then takes the total $x$ between them
# to $y$ with the weight $\sqrt{d_xd_y}/(d_a\varphi)$. We build that matrix by
# hand.

# %%
golden = (1 + 5**0.5) / 2


def diagonalised(sites: int) -> float:
    candidates = (
        (0, *x, 0) for x in itertools.product((0, 1), repeat=sites - 1)
    )
    paths = [p for p in candidates if (0, 0) not in itertools.pairwise(p)]
    index, d = {path: i for i, path in enumerate(paths)}, (1, golden)
    matrix = np.zeros((len(paths),) * 2)
    for path, j, y in itertools.product(paths, range(1, sites), (0, 1)):
        a, x, b = path[j - 1 : j + 2]
        if a == b and (new := (*path[:j], y, *path[j + 1 :])) in index:
            matrix[index[new], index[path]] -= (d[x] * d[y]) ** 0.5 / (
                d[a] * golden
            )
    return np.linalg.eigvalsh(matrix)[0]


exact = diagonalised(16)
runs = {max_bond: dmrg(h, 16, max_bond)[0] for max_bond in (6, 12, 24, 48)}
assert abs(runs[48][-1] - exact) < 1e-11

# %% [markdown]
# ## A critical chain
#
# The golden chain is gapless, and belongs with the tricritical Ising model.
# Conformal field theory then says that the entropy of half an open chain grows
# as $\frac c6\ln L$, with $c = 7/10$. The entropy counts each singular value
# with its quantum dimension, which `trace` does for us.

# %%
lengths, entropies = [24, 32, 48, 64], []
for sites in lengths:
    _, s = dmrg(h, sites, max_bond=40, sweeps=3)
    rho = s @ s
    entropies.append(-tenet.trace(rho @ tenet.linalg.logm(rho)))
slope, offset = np.polyfit(np.log(lengths), entropies, 1)
assert 0.7 < 6 * slope < 0.76  # short chains overshoot a little

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(1, 2, figsize=(7, 3), layout="constrained")
for max_bond, energies in runs.items():
    left.semilogy(abs(np.array(energies) - exact).clip(1e-15), label=max_bond)
left.set(xlabel="step", ylabel="error of the energy")
left.legend(title="max_bond", loc="center right", fontsize="small")
right.plot(np.log(lengths), entropies, "o")
right.plot(np.log(lengths), offset + slope * np.log(lengths), "k--", lw=1)
right.set(xlabel="ln L", ylabel="entropy", title=f"c ≈ {6 * slope:.2f}")
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. The terms $e_j = -\varphi\,h_j$ obey the Temperley-Lieb relations $e^2 =
#    \varphi e$ and $e_1e_2e_1 = e_1$. Check them with tensors.

# %% tags=["hide-cell"]
e, one = -golden * h, tenet.identity(h.legs[0])
first, second = tenet.tensor_product(e, one), tenet.tensor_product(one, e)
assert tenet.allclose(e @ e, golden * e)
assert tenet.allclose(first @ second @ first, first)

# %% [markdown]
# 2. The last run asked for `max_bond=40`. How large is its bond?

# %% tags=["hide-cell"]
# Not a whole number: each copy of τ counts for 1.618.
bond = s.legs[0].space
assert 40 - golden < bond.dim < 40 and bond.dim % 1
