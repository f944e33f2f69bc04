# %% [markdown]
# # Householder reflections
#
# Gram-Schmidt builds $Q$ out of the columns of $A$, so $Q$ inherits their
# troubles and has to be repaired. Could we build it from pieces that are
# orthogonal *whatever* the data?
#
# Turn the problem around. Instead of making $A$ orthogonal by triangular
# steps, make it triangular by orthogonal steps:
#
# $$ H_{n-1} \cdots H_1 H_0 \, A = R, \qquad Q = H_0 H_1 \cdots H_{n-1}. $$
#
# ## A mirror for each column
#
# The steps are reflections. For a unit vector $u$,
#
# $$ H = I - 2 u u^\dagger $$
#
# reverses the part of a vector along $u$ and leaves the rest alone. It keeps
# lengths, and it is its own inverse. An inaccurate $u$ gives the wrong mirror,
# but it is still a mirror; that is the source of the method's robustness.
#
# We want the mirror that sends a column $x$ onto the first axis, to
# $\beta e_0$ with $|\beta| = \lVert x \rVert$. It lies halfway between the
# two, so $u$ points along $x - \beta e_0$. For real $x$ there are two choices
# of $\beta$. We take the one whose sign is *opposite* to that of $x_0$, so
# that $x_0 - \beta$ adds two numbers and cancels nothing. For complex $x$ the
# sign becomes the phase $x_0 / |x_0|$.

# %% tags=["export", "hide-input"] module="tenet.dense.householder"
"""QR decomposition by Householder reflections."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from tenet.dense.columns import as_matrix, balanced, dot, length, unbalanced
from tenet.dense.scaling import Array


# %% tags=["export"]
def _phase(z: Array) -> Any:
    """``z / abs(z)`` for the first entry of `z`, or 1 if that is zero."""
    first = balanced(z[:1])[0][0]
    return first / abs(first) if first else 1


def mirror(x: Array) -> Array:
    """The unit normal of a mirror that sends `x` onto the first axis.

    It is zero, which reflects nothing, if `x` is there already.
    """
    if not x[1:].any():
        return np.zeros_like(x)
    u, _ = balanced(x)
    u[0] += _phase(u) * length(u)
    return np.asarray(u / length(u))


def reflect(u: Array, a: Array) -> None:
    """Replace `a` by ``(I - 2 u u†) a``, without forming that matrix."""
    a -= np.outer(2 * dot(u, a), u).T


# %%
import matplotlib.pyplot as plt

x = np.array([3.0, 4.0])
u = mirror(x)
image = x[:, None].copy()
reflect(u, image)
assert np.allclose(image.T, [-5, 0])

# %% tags=["hide-input"]
_, ax = plt.subplots(figsize=(5, 3.6), layout="constrained")
ax.axhline(0, color="0.85", zorder=0)
ax.axline((0, 0), (-u[1], u[0]), color="0.4", linestyle="--")
ax.plot([x[0], image[0, 0]], [x[1], image[1, 0]], ":", color="0.6")
for tip, name, color in (
    (x, "$x$", "C0"),
    (image[:, 0], r"$Hx = \beta e_0$", "C1"),
    (u, "$u$", "C2"),
):
    arrow = {"arrowstyle": "->", "color": color, "linewidth": 2}
    ax.annotate("", tip, (0, 0), arrowprops=arrow)
    ax.text(tip[0] + 0.1, tip[1] - 0.55, name, color=color, size=12)
ax.text(-1.9, 4.2, "mirror", color="0.4")
ax.set(xlim=(-5.5, 4.5), ylim=(-1.5, 5), aspect="equal")
plt.show()

# %% [markdown]
# ## One column after another
#
# The first mirror clears column 0 below the diagonal. The second acts only on
# the rows from 1 down, so it clears column 1 without disturbing those zeros,
# and so on.

# %%
a = np.random.default_rng(0).standard_normal((6, 4))
stages = [a.copy()]
for j in range(4):
    reflect(mirror(a[j:, j]), a[j:, j:])
    stages.append(a.copy())
assert np.allclose(np.tril(a, -1), 0)

# %% tags=["hide-input"]
_, axes = plt.subplots(1, 5, figsize=(6.5, 2.1), layout="constrained")
titles = "$A$", "after $H_0$", "after $H_1$", "after $H_2$", "$R$"
for ax, stage, title in zip(axes, stages, titles):
    ax.spy(stage, precision=1e-12, markersize=12, color="C0")
    ax.set(title=title, xticks=[], yticks=[])
plt.show()

# %% [markdown]
# $Q$ is the same mirrors applied to the identity, last one first. Applied to
# all $m$ columns of the identity they give the **complete** $Q$, a basis of
# the whole space. Applied to only the first $n$ they give the **reduced** or
# *thin* $Q$, which is the one that Gram-Schmidt finds.
#
# One freedom remains: a sign, or a phase, can move from a row of $R$ to the
# matching column of $Q$. We use it to make the diagonal of $R$ positive. For
# independent columns that makes the reduced factorisation unique.


# %% tags=["export"]
def columns_of_q(mode: str, m: int, n: int) -> int:
    """How many columns Q has, for an m x n matrix."""
    if mode == "reduced":
        return min(m, n)
    if mode == "complete":
        return m
    raise ValueError(f'mode must be "reduced" or "complete", not {mode!r}')


# %% [markdown]
# The first loop below makes $R$ and keeps the mirrors. The second makes $Q$.


# %% tags=["export"]
def hqr(
    a: ArrayLike, mode: Literal["reduced", "complete"] = "reduced"
) -> tuple[Array, Array]:
    """Factor ``a = q @ r`` by Householder reflections.

    Parameters
    ----------
    a : array_like, shape (m, n)
        Real or complex, and finite. Its precision is kept; integers become
        float64, and float16 becomes float32. It is not modified.
    mode : {"reduced", "complete"}
        Whether `q` has k = min(m, n) columns, or all k = m.

    Returns
    -------
    q : ndarray, shape (m, k)
        Orthonormal columns, whatever the condition of `a`.
    r : ndarray, shape (k, n)
        Upper triangular, with a real, non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is not numeric.
    ValueError
        If `a` is not a finite matrix, `r` overflows, or `mode` is unknown.

    Examples
    --------
    >>> q, r = tenet.dense.hqr([[3], [4]], mode="complete")
    >>> q.round(12)
    array([[ 0.6, -0.8],
           [ 0.8,  0.6]])
    """
    r, exponents = balanced(as_matrix(a))
    m, n = r.shape
    k = columns_of_q(mode, m, n)
    q = np.eye(m, k, dtype=r.dtype, order="F")
    mirrors = []
    for j in range(min(m, n)):
        mirrors.append(mirror(r[j:, j]))
        reflect(mirrors[j], r[j:, j:])
        q[j, j] = _phase(r[j:, j])
        r[j, j + 1 :] *= q[j, j].conj()
        r[j, j] = abs(r[j, j])
    for j in reversed(range(min(m, n))):
        reflect(mirrors[j], q[j:, j:])
    return q, unbalanced(np.triu(r[:k]), exponents)


# %% [markdown]
# Being unique, the answer must be the one from the last chapter. The complete
# $Q$ adds columns that are perpendicular to all of $A$.

# %%
from tenet.dense.gram_schmidt import mgs

rng = np.random.default_rng(1)
a = rng.standard_normal((7, 3)) + 1j * rng.standard_normal((7, 3))
for ours, theirs in zip(hqr(a), mgs(a)):
    assert np.allclose(ours, theirs)

q, r = hqr(a, mode="complete")
assert q.shape == (7, 7) and np.allclose(q @ r, a)
assert np.allclose(q[:, 3:].conj().T @ a, 0)

# %% [markdown]
# ## All four, side by side
#
# We repeat the last chapter's experiment with the new method, and this time
# also plot the residual $\lVert QR - A \rVert / \lVert A \rVert$.

# %%
from book.reuse import algorithm_of

earlier = algorithm_of("1_matrices/01_gram_schmidt.py")

methods = {
    "classical": earlier.classical,
    "MGS, one pass": lambda a: mgs(a, reorthogonalize=False),
    "MGS, two passes": mgs,
    "Householder": hqr,
}
kappas = 10.0 ** np.arange(8)
losses = {name: [] for name in methods}
residuals = {name: [] for name in methods}
for kappa in kappas:
    a = earlier.conditioned(200, 20, kappa)
    for name, method in methods.items():
        q, r = method(a)
        losses[name].append(earlier.orthogonality_loss(q))
        residuals[name].append(np.linalg.norm(q @ r - a) / np.linalg.norm(a))

# %% tags=["hide-input"]
_, (left, right) = plt.subplots(
    1, 2, figsize=(7.5, 3.6), sharey=True, layout="constrained"
)
for name, marker in zip(methods, "os^D"):
    left.loglog(kappas, losses[name], marker=marker, markersize=5)
    right.loglog(kappas, residuals[name], marker=marker, markersize=5)
for ax, title in (left, "loss of orthogonality"), (right, "residual"):
    ax.set(title=title, xlabel=r"condition number $\kappa$")
    ax.grid(alpha=0.3)
right.legend(methods)
plt.show()

# %% [markdown]
# Every method reproduces $A$. Only two keep $Q$ orthogonal, and Householder
# does it with no second pass and no test for dependent columns.

# %%
assert max(map(max, residuals.values())) < 1e-6
assert max(losses["Householder"] + losses["MGS, two passes"]) < 1e-6
assert min(losses["classical"][-1], losses["MGS, one pass"][-1]) > 1e-4

# %% [markdown]
# Which to choose? Gram-Schmidt needs no memory besides $Q$ and $R$, and it can
# take columns one at a time as they arrive. Householder gives the complete
# $Q$, and when only the *effect* of $Q$ is wanted, as in least squares, the
# mirrors can be applied without forming it.
#
# ## Exercises
#
# **1.** Choose the other sign for $\beta$, and reflect $x = (1, 10^{-4})$ in
# float32. How much of the second entry is removed?

# %% tags=["hide-cell"]
# None. The norm rounds to 1, so u[0] cancels to zero, and the mirror merely
# flips the entry that it should have cleared.
x = np.float32([[1], [1e-4]])
u = x[:, 0] - np.float32([length(x[:, 0]), 0])
wrong, right = x.copy(), x.copy()
reflect(u / length(u), wrong)
reflect(mirror(x[:, 0]), right)
assert np.isclose(wrong[1, 0], -1e-4) and abs(right[1, 0]) < 1e-10

# %% [markdown]
# **2.** Use `hqr` to find a unit normal of the plane spanned by two vectors in
# three dimensions, and the area of their parallelogram.

# %% tags=["hide-cell"]
# The normal is the extra column of the complete Q. The diagonal of R holds
# the base and the height.
a = rng.standard_normal((3, 2))
q, r = hqr(a, mode="complete")
area = r[0, 0] * r[1, 1]
assert np.allclose(abs(area * q[:, 2]), abs(np.cross(*a.T)))
