# %% [markdown]
# # Ten minutes with tenet
#
# A symmetric tensor is mostly zeros and repetitions. tenet stores only the
# independent numbers, and factorizes them without ever forming the rest. This
# page shows the whole library at a glance. To install it, run `pip install
# ".[jax,plot]"` in a clone.
#
# ## Make a tensor
#
# A **space** says how many copies of each sector an axis has. Spins are
# labelled by $2j$. A **leg** is a space that points `OUT` or `IN`.

# %%
import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import SU2, SU2Sector

bond = GradedSpace.new(
    SU2, {SU2Sector(0): 6, SU2Sector(2): 8, SU2Sector(4): 3}
)
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
legs = Leg(bond, OUT), Leg(spin, OUT), Leg(bond, IN), Leg(spin, IN)
t = SymmetricTensor.random(legs, seed=0)
t

# %% [markdown]
# The tensor is a map from its `IN` legs to its `OUT` legs, with one matrix for
# each total spin. Those matrices are all that is stored.

# %%
assert (t.data.size, t.to_dense().size) == (326, 8100)
_ = tenet.plot.blocks(t)

# %% [markdown]
# You can also start from a dense array, which must really have the symmetry.

# %%
swap = np.eye(4)[[0, 2, 1, 3]].reshape(2, 2, 2, 2)
exchange = tenet.from_dense(
    swap / 2 - np.eye(4).reshape(swap.shape) / 4,
    [legs[1], legs[1], legs[3], legs[3]],
)
assert np.allclose(linalg.eigvalsh(exchange).data, [-3 / 4, 1 / 4])

# %% [markdown]
# ## Factorize it
#
# Name the axes that go left and right, and `@` puts the factors together
# again. The same goes for `qr`, `lq`, `polar`, `eigh`, `expm` and the rest of
# [`tenet.linalg`](../../api.md).

# %%
axes = (0, 3), (2, 1)
u, s, vh = linalg.svd(t, axes)
assert tenet.allclose(u @ s @ vh, tenet.repartition(t, *axes))

# %% [markdown]
# ## Truncate it
#
# All sectors compete for the bond, and multiplets stay whole.

# %%
u, s, vh, selection = linalg.svd_with_selection(t, axes, max_bond=40)
error = tenet.norm(u @ s @ vh - tenet.repartition(t, *axes))
assert np.isclose(error**2, selection.discarded_weight)
selection

# %%
_ = tenet.plot.spectrum(selection)

# %% [markdown]
# ## Contract it
#
# `einsum` and `tensordot` work as in NumPy. Each joined pair needs one leg
# that leaves and one that enters.

# %%
equation = "aibj,kjil->akbl"
result = tenet.einsum(equation, t, exchange.transpose(1, 0, 2, 3))
expected = np.einsum(
    equation, t.to_dense(), exchange.to_dense().swapaxes(0, 1)
)
assert np.allclose(result.to_dense(), expected)

# %% [markdown]
# ## Differentiate it
#
# Choose the bond outside, and everything else runs under JAX. The gradient is
# exact, even where singular values are degenerate.

# %%
import jax

jax.config.update("jax_enable_x64", True)


def kept_weight(t: SymmetricTensor) -> jax.Array:
    return tenet.norm(linalg.svd(t, axes, bond=selection.bond)[1]) ** 2


gradient = jax.jit(tenet.ad.grad(kept_weight))(t)
assert tenet.allclose(tenet.repartition(gradient, *axes), 2 * u @ s @ vh)

# %% [markdown]
# ## Change the symmetry
#
# Only the spaces change, and anyons work wherever no legs cross. Fermions get
# the signs of their crossings by themselves, but one sign is left to you.
# Where `einsum` joins a dual leg, such as one that `lq` has bent, it differs
# from `@` by a `tenet.twist` of that leg. So an isometry needs that twist
# before `einsum` with its adjoint gives the identity;
# [Contraction](../4_tensors/09_contraction.py) has the rule and an example.

# %%
from tenet.symmetry import U1, Fibonacci, fZ2

for space in (
    GradedSpace.new(U1, {-1: 2, 0: 3, 1: 2}),
    GradedSpace.new(fZ2 * U1, {(0, 0): 2, (1, 1): 2}),
    GradedSpace.new(Fibonacci, {"I": 2, "tau": 3}),
):
    x = SymmetricTensor.random(
        [Leg(space, OUT), Leg(space, OUT), Leg(space, IN)], 0
    )
    q, r = linalg.qr(x)
    assert tenet.allclose(q @ r, x)

# %% [markdown]
# ## Keep it

# %%
from tempfile import TemporaryDirectory

with TemporaryDirectory() as folder:
    tenet.save({"factors": [u, s, vh], "step": 7}, f"{folder}/run.npz")
    assert tenet.load(f"{folder}/run.npz")["factors"] == [u, s, vh]

# %% [markdown]
# From here, the [reading paths](../../index.md#reading-paths) suggest where to
# go.
