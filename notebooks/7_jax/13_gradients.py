# %% [markdown]
# # Finite is not the same as right
#
# How much does the [exact rule](03_svd_rules.py) matter? We need a function
# whose gradient is known beyond doubt, and there is a very simple one:
#
# $$L(A) = \langle C, USV^\dagger\rangle = \langle C, A\rangle,\qquad
# \nabla L = C .$$
#
# We differentiate it *through* the SVD in three ways: with JAX's own rule,
# with the Lorentzian broadening $1/x\to x/(x^2+\epsilon)$ that is common in
# tensor-network codes, and with tenet.

# %%
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import SU2, SU2Sector, Trivial

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
c = np.arange(16.0).reshape(4, 4) % 7 - 3
x, y = (np.linalg.qr(rng.normal(size=(4, 4)))[0] for _ in "xy")
space = GradedSpace.new(Trivial, {0: 4})


def ours(a: Any, rank: int = 4) -> Any:
    t = tenet.from_dense(a, [Leg(space, OUT), Leg(space, IN)])
    u, s, vh = linalg.svd(t, bond=GradedSpace.new(Trivial, {0: rank}))
    return jnp.sum(c * (u @ s @ vh).to_dense())


def stock(a: Any) -> Any:
    u, s, vh = jnp.linalg.svd(a, full_matrices=False)
    return jnp.sum(c * (u * s @ vh))


def broadened_gradient(a: np.ndarray, epsilon: float = 1e-12) -> np.ndarray:
    """The textbook backward rule for L, with its divisions softened."""
    u, s, vh = np.linalg.svd(a)
    p, gaps, sums = u.T @ c @ vh.T, s - s[:, None], s + s[:, None]
    turned = (p + p.T) / 2 * gaps**2 / (gaps**2 + epsilon)
    twisted = (p - p.T) / 2 * sums**2 / (sums**2 + epsilon)
    return u @ (np.diag(p.diagonal()) + turned + twisted) @ vh


rules = {
    "stock JAX": jax.jit(jax.grad(stock)),
    "broadened": broadened_gradient,
    "tenet": jax.jit(jax.grad(ours)),
}


def errors(spectra: list) -> dict[str, np.ndarray]:
    matrices = [x * values @ y for values in spectra]
    return {
        name: np.array([np.linalg.norm(rule(a) - c) for a in matrices])
        / np.linalg.norm(c)
        for name, rule in rules.items()
    }


gaps, scales = np.geomspace(1e-16, 1e-1, 31), np.geomspace(1e-9, 1e9, 31)
by_gap = errors([[2 + gap, 2, 1, 0.5] for gap in gaps])
by_scale = errors([scale * np.array([3, 2, 1, 0.5]) for scale in scales])

assert max(*by_gap["tenet"], *by_scale["tenet"]) < 1e-11
assert by_gap["broadened"][0] > 0.05 and by_scale["broadened"][0] > 0.05
assert not by_gap["stock JAX"][0] < 1e-3

# %% tags=["hide-input"]
fig, axes = plt.subplots(
    1, 2, figsize=(7, 3), sharey=True, layout="constrained"
)
for ax, xs, found in zip(axes, (gaps, scales), (by_gap, by_scale)):
    for name, error in found.items():
        ax.loglog(xs, error, ".-", label=name)
axes[0].set(xlabel="gap between two values", ylabel="error of the gradient")
axes[1].set(xlabel="scale of a generic matrix")
axes[1].legend()
plt.show()

# %% [markdown]
# The stock rule amplifies rounding by $1/\text{gap}$. Broadening is finite,
# and wrong by a wide margin as soon as the gap is below $\sqrt\epsilon$. And
# since $\epsilon$ is absolute, it also fails on a perfectly generic matrix
# that happens to be small. Our rule skips the turns that this objective does
# not need, and stays near rounding throughout.
#
# ## The discarded values matter too
#
# A second shortcut is to differentiate a truncated SVD from the kept factors
# alone. That treats the discarded values as zero. Its error grows with the
# ratio of the largest discarded value to the smallest kept one, which in real
# problems is close to 1.


# %%
def kept_only_gradient(a: np.ndarray) -> np.ndarray:
    u, _, vh = np.linalg.svd(a)
    left, right = u[:, :2] @ u[:, :2].T, vh[:2].T @ vh[:2]
    return left @ c + c @ right - left @ c @ right


def by_differences(f: Callable, a: np.ndarray) -> np.ndarray:
    steps = 1e-6 * np.eye(16).reshape(16, 4, 4)
    return np.reshape([(f(a + d) - f(a - d)) / 2e-6 for d in steps], (4, 4))


exact = jax.jit(jax.grad(lambda a: ours(a, rank=2)))
ratios, found = np.geomspace(1e-4, 0.9, 14), {"kept only": [], "tenet": []}
for ratio in ratios:
    a = x * [2, 1, ratio, ratio / 2] @ y
    truth = by_differences(lambda a: float(ours(a, rank=2)), a)
    for log, rule in zip(found.values(), (kept_only_gradient, exact)):
        log.append(np.linalg.norm(rule(a) - truth) / np.linalg.norm(truth))
assert max(found["tenet"]) < 1e-7 and found["kept only"][-1] > 0.3

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
for name, log in found.items():
    ax.loglog(ratios, log, ".-", label=name)
ax.set(xlabel="σ discarded / σ kept", ylabel="error of the gradient")
ax.legend()
plt.show()

# %% [markdown]
# ## Do not take S apart
#
# The rule is exact for any objective that does not depend on the basis of the
# bond. The easy way to break that is to pull the diagonal out of $S$, apply a
# function to it, and put it back. Reverse mode still gets this right while
# rounding can tell the values apart. At a true degeneracy nothing can, and
# [`funm`](10_funm.py) is the way to write it. Both versions below are
# $\langle C, AA^TA\rangle$.


# %%
def cubed(a: Any, by_hand: bool) -> Any:
    u, s, vh = linalg.svd(
        tenet.from_dense(a, [Leg(space, OUT), Leg(space, IN)])
    )
    if by_hand:
        middle = jnp.diag(s.to_dense().diagonal() ** 3)
    else:
        middle = linalg.funm(s, lambda x: x**3).to_dense()
    return jnp.sum(c * (u.to_dense() @ middle @ vh.to_dense()))


slope = jax.jit(jax.grad(cubed), static_argnums=1)
for gap in 1e-3, 1e-9, 0:
    a = x * [2 + gap, 2, 1, 0.5] @ y
    truth = c @ a.T @ a + a @ c.T @ a + a @ a.T @ c
    hand, whole = (
        np.linalg.norm(slope(a, by_hand) - truth) / np.linalg.norm(truth)
        for by_hand in (True, False)
    )
    print(f"gap {gap:.0e}: error by hand {hand:.0e}, with funm {whole:.0e}")
    assert whole < 1e-10 and (hand < 1e-5 if gap else hand > 0.01)

# %% [markdown]
# [Limits](../../limits.md#derivatives) lists the few things that have no
# derivative at all.
#
# ## Putting it to work
#
# Choose the bond once, outside; then everything is traceable. Here we lower
# the weight that a truncation discards, by gradient descent on the tensor.

# %%
v = GradedSpace.new(SU2, {SU2Sector(0): 3, SU2Sector(1): 3})
t = SymmetricTensor.random(
    [Leg(v, OUT), Leg(v, OUT), Leg(v, IN), Leg(v, IN)], 0
)
axes = (0, 2), (1, 3)
bond = linalg.select_bond(t, axes, max_bond=20).bond


def lost(t: SymmetricTensor) -> Any:
    s = linalg.svd(t, axes, bond=bond)[1]
    return 1 - (tenet.norm(s) / tenet.norm(t)) ** 2


step = jax.jit(tenet.ad.value_and_grad(lost))
t, history = t / tenet.norm(t), []
for _ in range(30):
    value, gradient = step(t)
    t = t - 0.2 * gradient
    history.append(value)
assert history[0] > 0.1 and history[-1] < 1e-6

# %% [markdown]
# Trying to *decide* inside a trace is an error that says what to do.

# %%
with np.testing.assert_raises_regex(
    tenet.StructureChangingError, "select_bond"
):
    jax.jit(lambda t: linalg.svd_truncated(t, max_bond=20))(t)

# %% [markdown]
# ## Batches and devices
#
# A batch of tensors is a tensor whose one leaf has a leading axis, to be used
# under `vmap`. To spread it over devices, shard that axis in JAX's usual way;
# tenet adds nothing of its own.

# %%
from jax.sharding import Mesh, NamedSharding, PartitionSpec

many = [
    SymmetricTensor.random(t.legs, seed)
    for seed in range(2 * jax.device_count())
]
batch = jax.tree.map(lambda *leaves: np.stack(leaves), *many)
sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
values = jax.jit(jax.vmap(lost))(jax.device_put(batch, sharding))
assert np.allclose(values, [lost(each) for each in many])

# %% [markdown]
# The same holds across processes. The tests run this script twice on one
# machine:
#
# ```{literalinclude} /../tests/backends/jax/two_processes.py
# :lines: 3-
# :class: toggle
# ```
#
# ## Exercises
#
# 1. The gradient of the nuclear norm $\operatorname{tr}S$ is a tensor that you
#    have met. Which?

# %% tags=["hide-cell"]
t = many[0]
gradient = jax.jit(tenet.ad.grad(lambda t: tenet.trace(linalg.svdvals(t))))(t)
assert tenet.allclose(gradient, linalg.polar(t)[0])

# %% [markdown]
# 2. `lost` does not change when `t` is scaled. What follows for its gradient?

# %% tags=["hide-cell"]
assert abs(tenet.inner(step(t)[1], t)) < 1e-14  # it is orthogonal to t
