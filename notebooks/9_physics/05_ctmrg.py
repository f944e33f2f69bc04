# %% [markdown]
# # The Ising model: differentiating CTMRG
#
# The partition function of the square-lattice Ising model is a tensor network,
# with the same four-leg tensor $a$ on every site. Write each bond's weight as
# $e^{\beta ss'} = \cosh\beta + ss'\sinh\beta$, and label the two terms even
# and odd. Summing over a spin then leaves only the entries of $a$ with an even
# number of odd legs: the spin-flip symmetry $Z_2$.

# %%
from typing import Any

import jax
import jax.numpy as jnp
import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import tenet
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    einsum,
    linalg,
    norm,
)
from tenet.symmetry import Z2

jax.config.update("jax_enable_x64", True)
link = GradedSpace.new(Z2, {0: 1, 1: 1})
odd_legs = np.indices((2, 2, 2, 2)).sum(0)


def site_tensor(beta: Any) -> SymmetricTensor:
    """Legs: down, left, right, up."""
    weights = 2 * jnp.cosh(beta) ** 2 * jnp.tanh(beta) ** (odd_legs // 2)
    legs = [Leg(link, OUT)] * 2 + [Leg(link, IN)] * 2
    return tenet.from_dense(weights * (odd_legs % 2 == 0), legs)


# %% [markdown]
# ## Growing a corner
#
# The corner transfer matrix renormalisation group sums a whole quadrant of the
# lattice into one matrix $C$, and a half row into a tensor $T$. One step adds
# a row and a column:
#
# ```text
#    C ── T† ──
#    │    │                       keep the largest eigenvalues:
#    T ── a ───     =  M          C ← W,   T ← V† (T a) V
#    │    │
# ```
#
# The lattice's mirror symmetry makes $M$ Hermitian. We pass in the way of
# diagonalising it, since we will want two.


# %%
def enlarged(
    c: SymmetricTensor, t: SymmetricTensor, a: SymmetricTensor
) -> SymmetricTensor:
    return einsum("xly,yz,wuz,dlru->xdwr", t, c, adjoint(t), a)


def step(
    c: SymmetricTensor, t: SymmetricTensor, a: SymmetricTensor, eigh: Any
) -> tuple[SymmetricTensor, SymmetricTensor]:
    c, v = eigh(enlarged(c, t, a))
    t = einsum("xdp,xly,dlru,yuq->prq", adjoint(v), t, a, v)
    return c / norm(c), t / norm(t)


def log_z(c: SymmetricTensor, t: SymmetricTensor, a: SymmetricTensor) -> Any:
    """ln Z per site: add two rows and two columns, and divide each out."""
    m = enlarged(c, t, a)
    two_lines = norm(einsum("px,xly,ymz,zq->plmq", c, t, t, c))
    return jnp.log(norm(m @ m) * norm(c @ c) / two_lines**2) / 2


# %% [markdown]
# Onsager's exact free energy is one integral, whose smooth periodic integrand
# a plain average handles to machine precision. We work above the critical
# temperature ($\beta_c = 0.4407$), where the correlation length is about six
# sites.


# %%
def onsager(beta: Any) -> Any:
    angles = np.linspace(0, np.pi, 400, endpoint=False)
    k = 2 * jnp.tanh(2 * beta) / jnp.cosh(2 * beta)
    roots = jnp.sqrt(1 - (k * np.sin(angles)) ** 2)
    return (
        jnp.log(2 * jnp.cosh(2 * beta)) + jnp.log((1 + roots) / 2).mean() / 2
    )


def converge(
    beta: float, max_bond: int, steps: int = 100
) -> tuple[SymmetricTensor, SymmetricTensor, list]:
    a, edge = (
        site_tensor(beta).to_backend("numpy"),
        GradedSpace.new(Z2, {0: 1}),
    )
    c = tenet.identity(edge)
    t, history = (
        SymmetricTensor([Leg(edge, OUT), Leg(link, IN), Leg(edge, IN)], [1]),
        [],
    )
    for _ in trange(steps, desc=f"max_bond={max_bond}", mininterval=2):
        c, t = step(
            c,
            t,
            a,
            lambda m: linalg.eigh_truncated(
                m, max_bond=max_bond, degeneracy_tol=1e-6
            ),
        )
        history.append(float(log_z(c, t, a)))
    return c, t, history


beta = 0.4
runs = {max_bond: converge(beta, max_bond) for max_bond in (4, 8, 19)}
c, t, history = runs[19]
assert abs(history[-1] - onsager(beta)) < 1e-12

# %% tags=["hide-input"]
fig, (left, right) = plt.subplots(
    1, 2, figsize=(7.5, 3.2), layout="constrained"
)
for max_bond, (_, _, found) in runs.items():
    errors = abs(np.array(found) - onsager(beta)).clip(1e-16)
    left.semilogy(errors, label=f"max_bond={max_bond}")
left.set(xlabel="step", ylabel="error of ln Z")
left.legend()
tenet.plot.spectrum(c, ax=right)
plt.show()

# %% [markdown]
# ## Thermodynamics by differentiation
#
# The energy is $-\partial_\beta\ln Z$, and the specific heat is
# $\beta^2\partial_\beta^2\ln Z$. We fix the bond that we found, run more steps
# under JAX, and differentiate through every one of their truncations.
#
# The spectrum of $C$, on the right above, is full of degeneracies: the hard
# case for [derivative rules](../7_jax/02_rules.py). And the specific heat is a
# severe test, because it depends on how the corners *respond* to $\beta$.

# %%
bond, start = c.legs[0].space, (c.to_backend("jax"), t.to_backend("jax"))


def traced_log_z(beta: Any, steps: int = 80) -> Any:
    a = site_tensor(beta)

    def body(_: int, state: tuple) -> tuple:
        return step(*state, a, lambda m: linalg.eigh(m, bond=bond))

    return log_z(*jax.lax.fori_loop(0, steps, body, start), a)


def energy_and_heat(log_z: Any) -> tuple[Any, Any]:
    slope, curvature = jax.jit(
        lambda beta: jax.jvp(jax.grad(log_z), (beta,), (1.0,))
    )(beta)
    return -slope, beta**2 * curvature


energy, heat = energy_and_heat(traced_log_z)
exact_energy, exact_heat = energy_and_heat(onsager)
assert abs(energy - exact_energy) < 1e-10 and abs(heat - exact_heat) < 1e-6
print(f"energy {energy:.10f}, specific heat {heat:.6f}")

# %% [markdown]
# ## Exercises
#
# 1. Hold the corners fixed, by taking no steps under JAX. What happens to the
#    two results?

# %% tags=["hide-cell"]
# ln Z is stationary in C and T, so the energy survives. The heat does not.
energy, heat = energy_and_heat(lambda beta: traced_log_z(beta, steps=0))
assert abs(energy - exact_energy) < 1e-8 and abs(heat - exact_heat) > 0.1

# %% [markdown]
# 2. Cool the model to $\beta = 0.6$. How does the ordered phase show in $C$?

# %% tags=["hide-cell"]
# The state is an equal mixture of up and down, so the two sectors are alike.
cold, _, _ = converge(0.6, max_bond=8)
even, odd = tenet.to_matrices(cold).values()
assert np.allclose(even, odd, atol=1e-6)
