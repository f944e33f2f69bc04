# %% [markdown]
# # Least squares
#
# We have more measurements than unknowns, and noise makes them disagree, so
# $Ax = b$ has no solution. Which $x$ comes closest? And how many of its digits
# can float32 deliver?
#
# ## QR answers the first question
#
# We want the smallest $\lVert Ax - b \rVert$. An orthogonal matrix keeps
# lengths, so multiply by the transpose of the complete $Q$, and split
# $Q^T b$ after its first $n$ entries into $c$ and $d$:
#
# $$
# \lVert Ax - b \rVert^2 = \lVert Rx - c \rVert^2 + \lVert d \rVert^2.
# $$
#
# No $x$ can change $d$, and the triangular system $Rx = c$ makes the other
# term zero. We never need $Q$ itself, only $Q^T b$: send $b$ through the same
# mirrors as $A$, as one more column.

# %%
import matplotlib.pyplot as plt
import numpy as np
from scipy.linalg import solve_triangular

from tenet.dense.householder import mirror, reflect


def by_qr(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    n = a.shape[1]
    both = np.column_stack([a, b])
    for j in range(n):
        reflect(mirror(both[j:, j]), both[j:, j:])
    return solve_triangular(both[:n, :n], both[:n, n])


line = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]])
heights = np.array([1.0, 2.0, 4.0])
x = by_qr(line, heights)
assert np.allclose(x, [5 / 6, 3 / 2])
assert np.allclose(line.T @ (heights - line @ x), 0)

# %% [markdown]
# The last line says that the residual is perpendicular to every column of
# $A$. Written as $A^T A x = A^T b$, these are the *normal equations*, and they
# look like a shortcut. But $A^T A$ has condition number $\kappa^2$, so they
# lose twice as many digits, and float32 has only seven.
#
# ## Winning the digits back
#
# QR loses digits too: its error is about $\varepsilon\kappa$, plus a term in
# $\varepsilon\kappa^2$ when the residual is large. **Iterative refinement**
# recovers them. The solution and its residual $e$ together satisfy
#
# $$ e + Ax = b, \qquad A^T e = 0. $$
#
# Put in the computed $x$ and $e$, and see by how much each equation misses.
# The corrections obey the same equations with those misses on the right, so
# the same mirrors and the same $R$ solve them. Each round shrinks the error by
# a factor of about $\varepsilon\kappa$.
#
# There is a catch. The misses are small differences of large numbers, and must
# be found in higher precision, which a microcontroller lacks. But the rounding
# error of a float product is itself a float, and a fused multiply-add finds it
# exactly. With the last chapter's `add_to`, two floats do the work of a
# double.
#
# ```{literalinclude} /../tenet/tiny/c/tiny_lstsq.h
# :language: c
# :start-at: /* Add a b, including
# :end-before: /* Solve de + A dx
# ```
#
# The last correction also tells us how wrong the answer may still be. The
# Python function warns when that exceeds 1%.

# %% tags=["export"] module="tenet.tiny.least_squares"
"""Least squares by the float32 C kernels."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from tenet.tiny.arrays import as_float32
from tenet.tiny.library import Floats, batch_of, check, library, pointer


def _broadcast_stacks(a: Floats, b: Floats) -> tuple[Floats, Floats]:
    """Repeat the matrices of `a` and `b` until they pair up."""
    if a.shape[-2] != b.shape[-2]:
        raise ValueError(f"a has {a.shape[-2]} rows, but b has {b.shape[-2]}")
    if a.shape[:-2] == b.shape[:-2]:
        return a, b
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(x, stack + x.shape[-2:]).copy() for x in (a, b))
    return a, b


# %% [markdown]
# With the two stacks paired up, one call to C solves every problem in them.


# %% tags=["export"]
def lstsq(a: ArrayLike, b: ArrayLike) -> Floats:
    """The `x` that minimises the norm of ``a @ x - b``, in float32.

    Uses Householder QR and iterative refinement, and never forms Q.

    Parameters
    ----------
    a : array_like, shape (..., m, n)
        Real and finite, with m >= n independent columns.
    b : array_like, shape (m,), (..., m) or (..., m, k)
        Vectors, if it has one axis, or exactly the shape ``a.shape[:-1]``.
        Otherwise matrices of k right-hand sides, whose stack axes are
        broadcast against those of `a`.

    Returns
    -------
    ndarray, shape (..., n) or (..., n, k)

    Raises
    ------
    numpy.linalg.LinAlgError
        If a column of `a` depends on the earlier ones.
    TypeError
        If the input is complex or not numeric.
    ValueError
        If the shapes do not fit, the input is not finite, or the input or
        `x` is outside float32's range.

    Warns
    -----
    UserWarning
        If `a` is so ill-conditioned that `x` may be off by over 1%.

    Examples
    --------
    >>> tenet.tiny.lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
    array([1., 2.], dtype=float32)
    """
    a, b = as_float32(a, "a"), np.asarray(b)
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    a, b = _broadcast_stacks(
        a, as_float32(b[..., None] if vectors else b, "b")
    )
    stack, n, k = a.shape[:-2], a.shape[-1], b.shape[-1]
    header, workspace = batch_of(a.shape, k, "lstsq")
    x = np.empty((*stack, n, k), np.float32)
    errors = np.zeros(stack, np.float32)
    if x.size:
        arrays = map(pointer, (a, b, x, errors))
        check(library().tiny_batch_lstsq(header, *arrays, workspace()))
        if (worst := errors.max() if stack else errors[()]) > 0.01:
            warnings.warn(
                "a is too ill-conditioned for float32: the solution's "
                f"relative error may be {worst:.0%} or more",
                stacklevel=2,
            )
    return x[..., 0] if vectors else x


# %%
assert np.allclose(lstsq(line, heights), [5 / 6, 3 / 2])

# %% [markdown]
# ## How many digits?
#
# We give all three methods the same noisy float32 problems, and compare each
# answer with a float64 solution of that same rounded data.

# %%
from book.reuse import algorithm_of

conditioned = algorithm_of("1_matrices/01_gram_schmidt.py").conditioned


def by_normal_equations(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.linalg.solve(a.T @ a, a.T @ b)


rng = np.random.default_rng(0)
methods = {
    "normal equations": by_normal_equations,
    "QR": by_qr,
    "QR, refined": lstsq,
}
kappas = 10.0 ** np.arange(7)
errors = {name: [] for name in methods}
for kappa in kappas:
    a = conditioned(100, 8, kappa)
    b = np.float32(a @ np.ones(8) + 1e-4 * rng.standard_normal(100))
    truth = np.linalg.lstsq(np.float64(a), np.float64(b))[0]
    for name, method in methods.items():
        miss = np.linalg.norm(method(a, b) - truth)
        errors[name].append(miss / np.linalg.norm(truth))

# %% tags=["hide-input"]
_, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
for (name, error), marker in zip(errors.items(), "os^"):
    ax.loglog(kappas, error, marker=marker, label=name)
ax.set(xlabel=r"condition number $\kappa$", ylabel="relative error of $x$")
ax.grid(alpha=0.3)
ax.legend()
plt.show()

# %% [markdown]
# At $\kappa = 10^4$ the normal equations are already useless, while QR has
# about four digits. Refinement keeps six or more all the way to
# $\kappa = 10^6$.

# %%
assert errors["normal equations"][4] > 1e-2
assert 1e-6 < errors["QR"][4] < 1e-3
assert max(errors["QR, refined"]) < 1e-6

# %% [markdown]
# ## What no solver can do
#
# Refinement solves the problem that it was given, and rounding the data to
# float32 has already changed that problem. Here is a parabola through 31
# yearly values, with the powers of the year as its columns. They are so nearly
# parallel that the rounding of $b$ alone costs a coefficient several digits.

# %%
years = np.arange(1990.0, 2021.0)
powers = years[:, None] ** np.arange(3)
coefficients = np.array([2.0, 0.7, 0.003])
values = powers @ coefficients

x = lstsq(powers, values)
rounded = np.linalg.lstsq(powers, np.float32(values), rcond=0)[0]
assert np.allclose(x, rounded, rtol=1e-3)
assert abs(x[0] / coefficients[0] - 1) > 0.01

# %% [markdown]
# The cure is a better question, as the first exercise shows. And when one
# column is a combination of the others there is no single best $x$, so `lstsq`
# says so.

# %%
try:
    lstsq([[1, 2], [2, 4], [3, 6]], [1, 2, 3])
except np.linalg.LinAlgError as error:
    print(error)
else:
    raise AssertionError("dependent columns were accepted")

# %% [markdown]
# ## Exercises
#
# **1.** Fit the parabola again in the variable $t = (\text{year} - 2005)/15$.
# What happens to the condition number, and to the coefficients?

# %% tags=["hide-cell"]
# It falls from over 1e10 to under 4, and the digits come back.
centred = ((years - 2005) / 15)[:, None] ** np.arange(3)
assert np.linalg.cond(powers) > 1e10 and np.linalg.cond(centred) < 4
_, slope, curvature = coefficients
exact = values[15], 15 * (slope + 2 * 2005 * curvature), 15**2 * curvature
assert np.allclose(lstsq(centred, values), exact, rtol=1e-3)

# %% [markdown]
# **2.** *Ridge regression* minimises
# $\lVert Ax - b \rVert^2 + \lambda^2 \lVert x \rVert^2$, and has one answer
# even when the columns are dependent. Write it as an ordinary least-squares
# problem, and solve the one that was just refused.

# %% tags=["hide-cell"]
# Put lambda * I under A, and zeros under b. As lambda shrinks, x tends to the
# shortest of the exact solutions, (1, 2) / 5.
a = np.vstack([[[1, 2], [2, 4], [3, 6]], 1e-3 * np.eye(2)])
assert np.allclose(lstsq(a, [1, 2, 3, 0, 0]), [0.2, 0.4])
