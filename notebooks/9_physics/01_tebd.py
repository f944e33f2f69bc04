# %% [markdown]
# # A melting domain wall: TEBD
#
# The chapters of this part add nothing to the library. Each uses its public
# functions to solve a real problem, and checks the answer against an exact
# one.
#
# Fill the left half of a chain with particles, leave the right half empty, and
# let them hop:
#
# $$H = -\sum_j \big(\sigma^+_j\sigma^-_{j+1} + \text{h.c.}\big).$$
#
# This is the XX chain. It conserves the number of particles, a $U(1)$ charge.
# We follow it with a *matrix product state*, one three-leg tensor per site:
#
# ```text
#        │       │       │       │
#      ┌─┴─┐   ┌─┴─┐   ┌─┴─┐   ┌─┴─┐
#   ─←─┤ A ├─←─┤ A ├─←─┤ A ├─←─┤ A ├─←─
#      └───┘   └───┘   └───┘   └───┘
# ```
#
# The charge on a bond counts the particles to its left. In the starting state
# that number is certain, so every bond has one sector with one copy.

# %%
from itertools import accumulate, pairwise

import matplotlib.pyplot as plt
import numpy as np
import scipy.linalg
from tqdm import trange

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, einsum, linalg
from tenet.symmetry import U1

site = GradedSpace.new(U1, {0: 1, 1: 1})
up, down = Leg(site, OUT), Leg(site, IN)
raising = np.array([[0, 0], [1, 0]])
hop = np.einsum("ac,db->abcd", raising, raising)
h = tenet.from_dense(-hop - hop.transpose(2, 3, 0, 1), [up, up, down, down])
number = tenet.from_dense(np.diag([0, 1]), [up, down])


def product_state(filling: list[int]) -> list[SymmetricTensor]:
    bonds = [GradedSpace.new(U1, {q: 1}) for q in accumulate([0, *filling])]
    return [
        SymmetricTensor([Leg(left, OUT), up, Leg(right, IN)], [1])
        for left, right in pairwise(bonds)
    ]


# %% [markdown]
# ## One gate at a time
#
# For a short time, $e^{-iH\,dt}$ is nearly a product of two-site gates. We
# apply a gate to two neighbours, and split the result with a truncated SVD.
#
# Truncating is optimal only if all other tensors are isometries that point
# towards the pair. A sweep arranges that by itself: it leaves an isometry
# behind, and carries $S$ along. Sweeping right and back with half steps also
# makes the error second order in $dt$.


# %%
def time_step(
    state: list[SymmetricTensor], gate: SymmetricTensor, max_bond: int
) -> None:
    pairs = range(len(state) - 1)
    for j, rightwards in [(j, True) for j in pairs] + [
        (j, False) for j in pairs[::-1]
    ]:
        theta = einsum("abcd,lcm,mdr->labr", gate, state[j], state[j + 1])
        u, s, vh = linalg.svd_truncated(
            theta,
            ((0, 1), (3, 2)),
            max_bond=max_bond,
            cutoff=1e-14,
            renorm=True,
        )
        u, vh = (u, s @ vh) if rightwards else (u @ s, vh)
        state[j], state[j + 1] = u, tenet.repartition(vh, (0, 2), (1,))


def densities(state: list[SymmetricTensor]) -> list[float]:
    """Measure each site, moving the centre along with QR."""
    found, carry = [], tenet.identity(state[0].legs[0])
    for a in state:
        centre = einsum("lm,msr->lsr", carry, a)
        found.append(
            tenet.inner(centre, einsum("st,ltr->lsr", number, centre)).real
        )
        _, carry = linalg.qr(centre)
    return found


def evolve(
    filling: list[int], dt: float, steps: int, max_bond: int
) -> np.ndarray:
    state, gate = product_state(filling), linalg.expm(h, alpha=-0.5j * dt)
    history = []
    for _ in trange(steps, desc=f"max_bond={max_bond}", mininterval=2):
        time_step(state, gate, max_bond)
        history.append(densities(state))
    return np.array(history)


# %% [markdown]
# ## The exact answer
#
# These particles are free fermions in disguise, so each one evolves alone
# under a $20\times20$ hopping matrix.

# %%
sites, dt, steps = 20, 0.05, 70
filling = [1] * (sites // 2) + [0] * (sites // 2)
hopping = -np.eye(sites, k=1) - np.eye(sites, k=-1)


def exact(filling: list[int], time: float) -> np.ndarray:
    n = len(filling)
    return abs(scipy.linalg.expm(-1j * time * hopping[:n, :n])) ** 2 @ filling


times = dt * np.arange(1, steps + 1)
truth = np.array([exact(filling, time) for time in times])
runs = {
    max_bond: evolve(filling, dt, steps, max_bond) for max_bond in (4, 8, 32)
}
errors = {max_bond: abs(run - truth).max(1) for max_bond, run in runs.items()}

assert errors[32].max() < 5e-4 and errors[4].max() > 10 * errors[32].max()
assert np.allclose(runs[4].sum(1), sites // 2, rtol=1e-12)

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(1, 2, figsize=(7, 3), layout="constrained")
left.pcolormesh(range(sites), times, runs[32], cmap="Blues")
left.set(xlabel="site", ylabel="time", title="density")
for max_bond, error in errors.items():
    right.semilogy(times, error, label=f"max_bond={max_bond}")
right.set(xlabel="time", title="largest error")
right.legend()
plt.show()

# %% [markdown]
# The wall melts inside a light cone. As entanglement grows, each bond
# dimension in turn runs out. But even the crudest run keeps the particle
# number to the last digit: a symmetric tensor has nowhere to put a violation.
#
# ## Exercises
#
# 1. What limits the best run? Halve the time step and see.

# %% tags=["hide-cell"]
short = [1, 1, 1, 0, 0, 0]
coarse, fine = (
    abs(evolve(short, 1 / n, n, 32)[-1] - exact(short, 1)).max()
    for n in (10, 20)
)
assert 3.9 < coarse / fine < 4.1  # the error of the gates, which goes as dt²

# %% [markdown]
# 2. Start from alternating full and empty sites. Is that easier or harder?

# %% tags=["hide-cell"]
# Harder: every bond is a domain wall, so entanglement grows faster.
alternating = [1, 0] * (sites // 2)
error = abs(
    evolve(alternating, dt, 30, 8)[-1] - exact(alternating, 30 * dt)
).max()
assert error > 2 * errors[8][29]
