# %% [markdown]
# # Exponentials
#
# A gate $e^{-iH\,dt}$ evolves a state, and $e^{-\beta H}$ cools it. Powers of
# a map act block by block, so its exponential does too, and the
# [backend](../6_numpy/06_expm.py) does the work.
#
# One could diagonalise and exponentiate the eigenvalues. That is right for any
# map that can be diagonalised, but it loses digits when the eigenvectors are
# nearly parallel. The series is right for all maps, and faster.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.expm"
"""The exponential of a square map."""

from __future__ import annotations

import cmath

import numpy as np

from tenet.ops.arithmetic import as_scalar
from tenet.ops.linalg.lowering import Axes, checked, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import Scalar, SymmetricTensor, wrap


# %% tags=["export"]
def expm(
    t: SymmetricTensor, axes: Axes = None, *, alpha: Scalar = 1.0
) -> SymmetricTensor:
    """``exp(alpha * T)`` for the square map ``T = repartition(t, *axes)``.

    T need not be Hermitian, and a complex `alpha` makes the result complex.

    Raises
    ------
    ValueError
        If the map is not square or not finite, or the result overflows.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.expm(one, alpha=1j * np.pi).data.real.round(12)
    array([-1.])
    """
    t, alpha = lower(t, axes), as_scalar(alpha)
    if isinstance(alpha, float | complex) and not cmath.isfinite(alpha):
        raise ValueError(f"alpha must be finite, not {alpha}")
    check_square(t.structure, "expm")
    with np.errstate(over="ignore", invalid="ignore"):
        result = wrap(in_map_order(t.structure), (t * alpha).blocks.expm())
    return checked(result, "the exponential overflows")


# %% [markdown]
# Two spins under $H = \mathbf S_1\cdot\mathbf S_2$ trade their states: after a
# time $\pi$ the gate is a swap, up to a phase.

# %%
from tenet import GradedSpace, adjoint, allclose, identity, inner, transpose
from tenet.symmetry import SU2, SU2Sector

one = identity([GradedSpace.new(SU2, {SU2Sector(1): 1})] * 2)
swap = transpose(one, (1, 0, 2, 3))
h = swap / 2 - one / 4

gate = expm(h, alpha=-1j * np.pi)
assert allclose(adjoint(gate) @ gate, one)
assert allclose(gate, np.exp(-1j * np.pi / 4) * swap)

# %% [markdown]
# In imaginary time we get the thermal state, and from it the energy at any
# temperature. It falls from the average of the four levels to the singlet's.

# %%
betas = np.linspace(0, 8, 33)
states = [expm(h, alpha=-beta) for beta in betas]
energies = [inner(h, rho) / inner(one, rho) for rho in states]
exact = 0.75 * (1 - np.exp(betas)) / (3 + np.exp(betas))
assert np.allclose(energies, exact)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
ax.plot(betas, exact, color="lightgray", lw=4, label="exact")
ax.plot(betas, energies, ".", label="expm")
ax.set(xlabel="β", ylabel="energy")
ax.legend()
plt.show()

# %% [markdown]
# A result that does not fit in a float is an error, not an infinity that
# surfaces an hour later. Shifting the energy mends it.

# %%
with np.testing.assert_raises_regex(ValueError, "overflows"):
    expm(h, alpha=-1000)
assert allclose(expm(h + 0.75 * one, alpha=-1000), (one - swap) / 2)

# %% [markdown]
# ## Exercises
#
# 1. For how long must the spins interact to make a square root of the swap?

# %% tags=["hide-cell"]
root = expm(h - one / 4, alpha=-0.5j * np.pi)  # shifted, to lose the phase
assert allclose(root @ root, swap)

# %% [markdown]
# 2. On three spins, compare $e^{\tau(A+B)}$ with $e^{\tau A}e^{\tau B}$ for
#    the two neighbouring swaps. How does the error scale with $\tau$?

# %% tags=["hide-cell"]
from tenet import norm

three = identity([one.legs[0]] * 3)
a, b = (
    transpose(three, (1, 0, 2, 3, 4, 5)),
    transpose(three, (0, 2, 1, 3, 4, 5)),
)
large, small = (
    norm(expm(a + b, alpha=tau) - expm(a, alpha=tau) @ expm(b, alpha=tau))
    for tau in (1e-3, 1e-4)
)
assert np.isclose(large / small, 100, rtol=0.01)  # second order
