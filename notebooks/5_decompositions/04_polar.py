# %% [markdown]
# # The polar decomposition
#
# A complex number is a phase times a modulus. So is a map:
#
# $$T = WP,\qquad W = UV^\dagger,\qquad P = VSV^\dagger = \sqrt{T^\dagger T}.$$
#
# The factors of an SVD are ambiguous, since any phase can move from a column
# of $V$ to a column of $U$. Here those phases cancel, and for full rank $W$
# and $P$ are unique. No bond appears either: $W$ has the legs of $T$.

# %% tags=["export"] module="tenet.ops.linalg.polar"
"""The polar decomposition."""

from __future__ import annotations

from tenet.arguments import as_choice
from tenet.ops.composition import adjoint
from tenet.ops.linalg.lowering import Axes, frame_of, framed, lower
from tenet.tensor import SymmetricTensor


def polar(
    t: SymmetricTensor, axes: Axes = None, side: str = "left"
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = W @ P``, or ``P @ W`` for "right".

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`.
    side : {"left", "right"}
        The side on which the isometry stands.

    Returns
    -------
    W : SymmetricTensor
        Always first. Each block has orthonormal columns, or rows if it is
        wide.
    P : SymmetricTensor
        Positive semidefinite, on the domain ("left") or the codomain.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[-2, 0], [0, 3]], [Leg(v, OUT), Leg(v, IN)])
    >>> [factor.data for factor in tenet.linalg.polar(t)]
    [array([-1.,  1.]), array([2., 3.])]
    """
    left = as_choice(side, "side", ("left", "right")) == "left"
    t = lower(t, axes)
    buffers = t.blocks.svd().basis_free_factors(None)
    u, s, vh = framed(t, frame_of(t.structure), buffers)
    return u @ vh, adjoint(vh) @ (s @ vh) if left else u @ s @ adjoint(u)


# %%
import numpy as np

from tenet import IN, OUT, GradedSpace, Leg, allclose, identity, norm
from tenet.symmetry import Fibonacci

v = GradedSpace.new(Fibonacci, {"I": 2, "tau": 3})
t = SymmetricTensor.random([Leg(v, OUT), Leg(v, OUT), Leg(v, IN)], 0, complex)

w, p = polar(t)
assert allclose(w @ p, t) and allclose(p @ p, adjoint(t) @ t)
assert allclose(adjoint(w) @ w, identity(v))
same, p_right = polar(t, side="right")
assert allclose(p_right @ same, t) and allclose(same, w)

# %% [markdown]
# ## The nearest isometry
#
# Of all isometries, $W$ is the closest to $T$. That makes it the right way to
# repair one after a gradient step. QR also gives an isometry with the same
# span. With `positive=True` it lands only a little further away. With LAPACK's
# signs it may flip whole columns, however small the step was.

# %%
from tenet.ops.linalg.qr import qr

noise = SymmetricTensor.random(t.legs, 1, complex)
steps = np.geomspace(1e-6, 1, 13)
stepped = [w + step * noise / norm(noise) for step in steps]
by_polar = np.array([norm(polar(x)[0] - x) for x in stepped])
by_qr = np.array([norm(qr(x)[0] - x) for x in stepped])
by_positive = np.array([norm(qr(x, positive=True)[0] - x) for x in stepped])
assert (by_polar <= steps).all() and (by_qr > 1).all()
assert (by_polar < by_positive).all() and (by_positive < 1.5 * by_polar).all()

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.8), layout="constrained")
ax.loglog(steps, by_qr, ".-", label="Q with LAPACK's signs")
ax.loglog(steps, by_positive, ".-", label="Q with positive=True")
ax.loglog(steps, by_polar, ".-", label="W of the polar decomposition")
ax.set(xlabel="size of the step", ylabel="size of the repair")
ax.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. The Newton-Schulz iteration $X\to X(3 - X^\dagger X)/2$ finds $W$ with
#    products alone. Try it, starting from $T/\lVert T\rVert$.

# %% tags=["hide-cell"]
x = t / norm(t)
for _ in range(15):
    x = x @ (3 * identity(v) - adjoint(x) @ x) / 2
assert allclose(x, w)

# %% [markdown]
# 2. Express the right-hand $P$ through the left-hand one.

# %% tags=["hide-cell"]
assert allclose(p_right, w @ p @ adjoint(w))
