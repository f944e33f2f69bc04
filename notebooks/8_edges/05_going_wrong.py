# %% [markdown]
# # When decompositions go wrong
#
# A failure that happens once in ten million calls happens every night on a
# cluster. This chapter visits the ones worth knowing, first in plain NumPy and
# then in tenet. They come in two kinds. Some have a right answer, which we
# must find unasked. The rest must stop the program at the cause, and not an
# hour later.

# %%
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from numpy.testing import assert_raises_regex

import tenet
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    linalg,
    norm,
)
from tenet.symmetry import U1


def blocks(*matrices: Any) -> SymmetricTensor:
    """A square map with the given matrices in sectors 0, 1, ..."""
    space = GradedSpace.new(U1, dict(enumerate(map(len, matrices))))
    return tenet.from_matrices(
        [Leg(space, OUT), Leg(space, IN)], dict(enumerate(matrices))
    )


# %% [markdown]
# ## The SVD that does not converge
#
# Physical spectra have plateaus of nearly equal values, and on those LAPACK's
# fast driver occasionally fails. It may raise an error, or it may return
# vectors that are not quite orthogonal. Which matrices trip it depends on the
# processor. Here are two that have done so. tenet tests the fast driver's
# vectors, and calls the slow one if need be.

# %%
checkout = Path(tenet.__file__).parents[1]
hard = np.load(checkout / "tests/reference/matrices/gesdd_fails.npz")
spectra = {}
for name, matrix in hard.items():
    try:
        x = np.linalg.svd(matrix)[0]
        outcome = f"orthogonal to {abs(x.T @ x - np.eye(len(x))).max():.0e}"
    except np.linalg.LinAlgError as error:
        outcome = str(error)
    print(f"NumPy on {name}: {outcome}")

    u, s, vh = linalg.svd(t := blocks(matrix))
    assert norm(u @ s @ vh - t) < 1e-13 * norm(t)
    assert tenet.allclose(adjoint(u) @ u, tenet.identity(u.domain), 0, 1e-13)
    spectra[name] = s.to_dense().diagonal()

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
for name, values in spectra.items():
    ax.semilogy(values, ".", label=name)
ax.set(xlabel="index", ylabel="singular value")
ax.legend()
plt.show()

# %% [markdown]
# ## The NaN that sorts last
#
# Every comparison with NaN is false. A truncation that sorts its values
# therefore files the NaN at the end, drops it as unimportant, and carries on
# with a sector missing.

# %%
values = np.array([1, np.nan, 3])
assert values[np.argsort(-values)[:2]].tolist() == [3, 1]

with assert_raises_regex(
    ValueError, r"NaN or Inf in sector U1Sector\(charge=1\)"
):
    linalg.svd_truncated(blocks([[1]], [[np.nan]], [[3]]), max_bond=2)

# %% [markdown]
# ## The square that is not there
#
# Numbers like $10^{-200}$ are harmless, but their squares are zero. A relative
# cutoff then compares nothing with nothing, and keeps everything.

# %%
values = 1e-200 * np.array([1, 0.5, 1e-9])
tails = np.cumsum(values[::-1] ** 2)
assert not (tails < 1e-6 * tails[-1]).any()

tiny = blocks(np.diag(values))
assert (
    linalg.select_bond(tiny, cutoff=1e-6).reduced_dim == 2 and norm(tiny) > 0
)

# %% [markdown]
# ## The cut through a tie
#
# When equal values straddle the cut, rounding decides which survive, and the
# kept space is arbitrary. Noise of $10^{-14}$ changes the result completely.
# So may another algorithm, such as the one under `jit`. None can repair that,
# but `degeneracy_tol` steps around it.

# %%
tied = blocks(np.diag([1, 0.5, 0.5, 0.1]))
twins = [
    tied + 1e-14 * SymmetricTensor.random(tied.legs, seed) for seed in (0, 1)
]


def disagreement(**options: Any) -> float:
    factors = [linalg.svd_truncated(t, max_bond=2, **options) for t in twins]
    first, second = (u @ s @ vh for u, s, vh in factors)
    return norm(first - second)


assert disagreement() > 0.01 and disagreement(degeneracy_tol=1e-10) < 1e-13

# %% [markdown]
# ## The triangle that nobody read
#
# Forget the "+ h.c." in a Hamiltonian, and `eigh` may never know: it reads
# only one triangle.

# %%
hop = np.array([[0.0, 1], [0, 0]])
assert np.linalg.eigvalsh(hop).tolist() == [0, 0]
assert np.linalg.eigvalsh(hop.T).tolist() == [-1, 1]

with assert_raises_regex(ValueError, "needs a Hermitian map"):
    linalg.eigh(blocks(hop))

# %% [markdown]
# ## The leg too many
#
# An outer product where a contraction was meant can ask for terabytes. The
# size is known from the legs, so it is refused before anything is allocated.
# The [limits](../../limits.md) are listed in one place.

# %%
large = blocks(np.eye(1000))
with assert_raises_regex(ValueError, "MAX_ENTRIES"):
    tenet.tensor_product(large, large)

# %% [markdown]
# ## The ninth hour
#
# Some failures need time rather than an odd input. Each of these has a test:
#
# - Caches that grow with every new bond:
#   [all are bounded](../2_blocks/01_arguments.py).
# - A fork after threads have started: the child
#   [starts afresh](../6_numpy/01_threads.py).
# - Ctrl-C while BLAS is held to one thread: the setting is restored.
# - Calls from several threads: they share only results that never change.
# - A crash while saving: [the old file stays](01_storage.py).
#
# ## Exercises
#
# 1. In single precision, at what scale do the squares vanish? Does `norm`
#    mind?

# %% tags=["hide-cell"]
small = np.full((2, 2), 1e-25, np.float32)  # trouble starts near 1e-19
assert np.linalg.norm(small) == 0
assert np.isclose(norm(blocks(small)), 2e-25, atol=0)

# %% [markdown]
# 2. Compiled code cannot raise an error. What becomes of an infinite entry
#    there?

# %% tags=["hide-cell"]
import jax

# NaN in every result, even in the healthy sector, so it cannot be missed.
s = jax.jit(linalg.svdvals)(blocks([[np.inf]], [[1]]).to_backend("jax"))
assert np.isnan(s.data).all()
