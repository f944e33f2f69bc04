# %% [markdown]
# # Gram-Schmidt
#
# The columns of a matrix $A$ span a space, but they may be a poor way to
# describe it: of unequal lengths, and nearly parallel. Can we find
# perpendicular unit vectors that span the same space?
#
# We can, and the answer is the first decomposition of this book,
#
# $$ A = QR, \qquad Q^\dagger Q = I. $$
#
# The columns of $Q$ are the new basis. $R$ is upper triangular, and its column
# $j$ is the recipe for making $a_j$ from $q_0, \dots, q_j$. The dagger is the
# conjugate transpose, `q.conj().T`, which for real matrices is just the
# transpose.
#
# ## Subtract what you already have
#
# Take the columns in order. The part of $a_j$ along an earlier unit vector
# $q_i$ is $q_i r_{ij}$. Subtract every such part, and what remains is
# perpendicular to them all:
#
# $$
# r_{ij} = q_i^\dagger a_j, \qquad
# v = a_j - \sum_{i<j} q_i r_{ij}, \qquad
# r_{jj} = \lVert v \rVert, \qquad q_j = v / r_{jj}.
# $$
#
# This is *classical* Gram-Schmidt, and it goes straight into NumPy.

# %% tags=["algorithm"]
import numpy as np
from numpy.typing import ArrayLike, DTypeLike


def classical(a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Classical Gram-Schmidt, for comparison only: it is not stable."""
    n = a.shape[1]
    q, r = np.zeros_like(a), np.zeros((n, n), a.dtype)
    for j in range(n):
        r[:j, j] = q[:, :j].conj().T @ a[:, j]
        v = a[:, j] - q[:, :j] @ r[:j, j]
        r[j, j] = np.linalg.norm(v)
        q[:, j] = v / r[j, j]
    return q, r


# %%
q, r = classical(np.array([[3.0, 1.0], [4.0, 3.0]]))
assert np.allclose(q, [[0.6, -0.8], [0.8, 0.6]])
assert np.allclose(r, [[5, 3], [0, 1]])

# %% [markdown]
# ## Where it fails
#
# A float32 carries about seven digits: neighbouring numbers differ by a
# fraction $\varepsilon \approx 10^{-7}$. When $a_j$ lies almost inside the
# span of the earlier columns, the subtraction cancels the leading digits, and
# dividing by the small $r_{jj}$ magnifies the rounding errors that are left.
#
# The **condition number** $\kappa$ says how bad this can get. It is the ratio
# of the most to the least that $A$ stretches a unit vector. To experiment we
# need matrices with a chosen $\kappa$, and a measure of the damage: the
# largest entry of $Q^\dagger Q - I$.


# %% tags=["algorithm"]
def conditioned(
    m: int, n: int, kappa: float, dtype: DTypeLike = np.float32, seed: int = 0
) -> np.ndarray:
    """A random real m x n matrix, m >= n, with condition number `kappa`."""
    rng = np.random.default_rng(seed)
    left = np.linalg.qr(rng.standard_normal((m, n))).Q
    right = np.linalg.qr(rng.standard_normal((n, n))).Q
    stretches = np.geomspace(1, 1 / kappa, n)
    return np.asarray(left * stretches @ right, dtype)


def orthogonality_loss(q: ArrayLike) -> float:
    """The largest entry of ``q† q - I``, computed in double precision."""
    q = np.asarray(q, np.complex128 if np.iscomplexobj(q) else np.float64)
    return float(np.abs(q.conj().T @ q - np.eye(q.shape[1])).max(initial=0))


# %%
assert orthogonality_loss([[1, 0], [0, 2]]) == 3
assert round(np.linalg.cond(conditioned(6, 3, kappa=100))) == 100

hard = conditioned(200, 20, kappa=1e5)
q, r = classical(hard)
assert np.allclose(q @ r, hard, atol=1e-7)
assert orthogonality_loss(q) > 0.1

# %% [markdown]
# $QR = A$ holds to the last digit, and yet $Q$ is nowhere near orthogonal.
# Checking only the product would have missed it.
#
# ## Two repairs
#
# The first repair changes only the order of the work. Subtract the parts one
# at a time, and measure each against *what is left* of the column:
#
# $$ r_{ij} = q_i^\dagger v, \qquad v \leftarrow v - q_i r_{ij}. $$
#
# In exact arithmetic nothing changes. In floating point each step also
# removes the error that the earlier steps made along $q_i$. This is
# **modified Gram-Schmidt** (MGS), and it loses orthogonality as
# $\varepsilon\kappa$ where the classical version loses
# $\varepsilon\kappa^2$.
#
# The second repair is to do it again. After one pass $v$ is nearly
# perpendicular to the earlier columns, so a second pass cancels almost
# nothing, and makes almost no error.
#
# ## From an algorithm to a function
#
# A function that others rely on must cope with whatever they bring, numbers of
# any size included. Our tool for that, here and throughout the book, is to
# multiply by a power of two. It changes only a float's exponent, so it adds no
# rounding error.
#
# The next cell has an orange edge, which makes it part of the library: the
# package `tenet` is made by joining such cells.

# %% tags=["export"] module="tenet.dense.scaling"
"""Exact scaling by powers of two."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]


def exponent_of(a: Array, axis: int | None = None) -> Array:
    """The power of two just above the largest entry, along an axis or all."""
    sizes = abs(a.real)
    if np.iscomplexobj(a):
        sizes = np.maximum(sizes, abs(a.imag))
    exponents: Array = np.frexp(sizes.max(axis, initial=0))[1]
    return exponents


def rescaled(a: Array, exponents: ArrayLike) -> Array:
    """``a * 2**exponents``, even where that power alone would overflow."""
    result = np.empty_like(a)
    with np.errstate(over="ignore", under="ignore"):
        result.real = np.ldexp(a.real, exponents)
        if np.iscomplexobj(a):
            result.imag = np.ldexp(a.imag, exponents)
    return result


# %% [markdown]
# Now to the matrix. First, it should hold finite floating-point numbers.

# %% tags=["export"] module="tenet.dense.columns"
"""Prepare a matrix for work on its columns, at any scale."""


def as_matrix(a: ArrayLike) -> Array:
    """A finite floating copy of `a`, with each column contiguous."""
    a = np.asarray(a)
    if a.dtype.kind not in "biufc":
        raise TypeError(f"a must hold numbers, not {a.dtype}")
    if a.ndim != 2:
        raise ValueError(f"a must be a matrix, not shape {a.shape}")
    if not np.isfinite(a).all():
        raise ValueError("a contains NaN or infinity")
    least = np.float32 if a.dtype.kind in "fc" else np.float64
    return a.astype(np.promote_types(a.dtype, least), order="F")


# %% [markdown]
# Second, a norm squares its entries, and in float32 the square of $10^{25}$
# is infinite. Scaling a column of $A$ only scales the same column of $R$, so
# we can bring every column near 1, and undo that at the end.


# %% tags=["export"]
def balanced(a: Array) -> tuple[Array, Array]:
    """Columns of size near 1, and the exponents that restore them."""
    exponents = exponent_of(a, axis=0)
    return rescaled(a, -exponents), exponents


def unbalanced(r: Array, exponents: Array) -> Array:
    """Undo `balanced` on the columns of R."""
    r = rescaled(r, exponents)
    if not np.isfinite(r).all():
        raise ValueError(f"a column's norm overflows {r.dtype}")
    return r


def dot(x: Array, y: Array) -> Any:
    """``x† y`` for a vector or matrix `y`.

    NumPy's `sum` adds in pairs, so that unlike a matrix product it stays
    accurate down a long column.
    """
    return (x.conj() * y.T).sum(axis=-1)


def length(v: Array) -> Any:
    """The norm of a vector whose squares are in range."""
    return np.sqrt(dot(v, v).real)


# %% [markdown]
# Third, a column may depend on the earlier ones. Then nothing is left of it
# but rounding error, which need not be perpendicular to anything. We can tell,
# because the second pass, which should change little, shrinks $v$ again. So
# the rule is to repeat until a pass leaves most of $v$ standing, and to call
# the column dependent if that never happens.
#
# A caller may ask for a single pass. That is granted unless the pass cancels
# two thirds of the digits, when the column might be a dependent one.


# %% tags=["export"] module="tenet.dense.gram_schmidt"
"""QR decomposition by modified Gram-Schmidt."""


def _project_out(q: Array, v: Array) -> Array:
    """One pass: remove q's columns from `v` in place; return the amounts."""
    amounts = np.zeros(q.shape[1], q.dtype)
    for i, column in enumerate(q.T):
        amounts[i] = dot(column, v)
        v -= amounts[i] * column
    return amounts


def _split(
    q: Array, v: Array, twice: bool
) -> tuple[Array, float, Array | None]:
    """Write ``v = q @ amounts + size * unit``; unit is None if size is 0."""
    amounts, exponent = np.zeros(q.shape[1], q.dtype), np.array(0)
    # The fraction of v that must survive each pass, for it to be the last.
    first = np.inf if twice else np.finfo(v.dtype).eps ** (2 / 3)
    for fraction in first, 0.9, 0.9, 0.9:
        if not v.any():
            break
        v, shift = balanced(v)  # what is left may be tiny
        exponent += shift
        before = length(v)
        amounts += rescaled(_project_out(q, v), exponent)
        if (after := length(v)) > fraction * before:
            return amounts, np.ldexp(after, exponent), v / after
    return amounts, 0, None


# %% [markdown]
# A dependent column gets $r_{jj} = 0$, so any $q_j$ satisfies $QR = A$. To
# keep $Q$ orthonormal we start from the coordinate axis that the earlier
# columns cover least, and orthogonalise that instead.


# %% tags=["export"]
def _new_direction(q: Array) -> Array:
    """A unit vector perpendicular to the columns of a tall `q`."""
    axis = np.zeros(len(q), q.dtype)
    axis[np.argmin((abs(q) ** 2).sum(axis=1))] = 1
    for _ in range(3):
        _project_out(q, axis)
    return np.asarray(axis / length(axis))


# %% [markdown]
# The decomposition takes each column through those steps.


# %% tags=["export"]
def mgs(a: ArrayLike, reorthogonalize: bool = True) -> tuple[Array, Array]:
    """Factor ``a = q @ r`` by modified Gram-Schmidt.

    Parameters
    ----------
    a : array_like, shape (m, n)
        Real or complex, and finite. Its precision is kept; integers become
        float64, and float16 becomes float32. It is not modified.
    reorthogonalize : bool
        Make a second pass. Without it, `q` loses orthogonality in
        proportion to the condition number of `a`.

    Returns
    -------
    q : ndarray, shape (m, k)
        With k = min(m, n). Orthonormal columns, even where those of `a` are
        dependent.
    r : ndarray, shape (k, n)
        Upper triangular, with a real, non-negative diagonal.

    Raises
    ------
    TypeError
        If `a` is not numeric.
    ValueError
        If `a` is not a finite matrix, or `r` overflows.

    Examples
    --------
    >>> q, r = tenet.dense.mgs([[3, 1], [4, 3]])
    >>> r.round(12)
    array([[5., 3.],
           [0., 1.]])
    """
    a, exponents = balanced(as_matrix(a))
    m, n = a.shape
    k = min(m, n)
    q, r = np.zeros((m, k), a.dtype, "F"), np.zeros((k, n), a.dtype)
    for j in range(k):
        r[:j, j], r[j, j], unit = _split(q[:, :j], a[:, j], reorthogonalize)
        q[:, j] = _new_direction(q[:, :j]) if unit is None else unit
    for j in range(k, n):  # a wide matrix: q is already a whole basis
        r[:, j] = _split(q, a[:, j], twice=True)[0]
    return q, unbalanced(r, exponents)


# %% [markdown]
# It handles the matrix that defeated the classical version, and each of the
# awkward cases.

# %%
q, r = mgs(hard)
assert q.dtype == np.float32 and orthogonality_loss(q) < 5e-7
assert np.allclose(q @ r, hard, atol=1e-7)

q, r = mgs(np.float32([[3e25], [4e25]]))
assert np.allclose(q.T, [0.6, 0.8]) and np.allclose(r, 5e25)

for a in [[0, 3], [0, 4]], [[1, 1], [2, 2]], [[1, 1j], [1j, 2]]:
    q, r = mgs(a)
    assert orthogonality_loss(q) < 1e-15 and np.allclose(q @ r, a)

# %% [markdown]
# ## How much the repairs buy
#
# Here are all three versions on $200 \times 20$ float32 matrices of growing
# difficulty.

# %%
import matplotlib.pyplot as plt

kappas = 10.0 ** np.arange(8)
methods = {
    "classical": classical,
    "MGS, one pass": lambda a: mgs(a, reorthogonalize=False),
    "MGS, two passes": mgs,
}
losses = {
    name: [orthogonality_loss(f(conditioned(200, 20, k))[0]) for k in kappas]
    for name, f in methods.items()
}

# %% tags=["hide-input"]
_, ax = plt.subplots(figsize=(6.5, 3.8), layout="constrained")
for (name, loss), marker in zip(losses.items(), "os^"):
    ax.loglog(kappas, loss, marker=marker, label=name)
ax.set(xlabel=r"condition number $\kappa$")
ax.set(ylabel=r"largest entry of $Q^\dagger Q - I$")
ax.grid(alpha=0.3)
ax.legend()
plt.show()

# %% [markdown]
# One pass is good to five digits while $\kappa$ is below $10^3$, and past
# that it is in trouble. At $\kappa = 10^4$, which is ordinary for measured
# data, the second pass takes the loss from about $10^{-4}$ to about $10^{-7}$,
# and it stays there however bad the matrix gets. That is why it is the
# default.

# %%
_, once, twice = losses.values()
assert max(once[:3]) < 1e-5 and min(once[4:]) > 2e-5
assert 2e-5 < once[4] < 5e-4 and twice[4] < 3e-7
assert max(twice) < 5e-7
assert losses["classical"][4] > 100 * once[4]

# %% [markdown]
# ## Exercises
#
# **1.** The columns of Läuchli's matrix are $(1, d, 0, 0)$, $(1, 0, d, 0)$ and
# $(1, 0, 0, d)$. Take $d = 10^{-4}$, so that $1 + d^2$ rounds to 1 in float32.
# Follow classical Gram-Schmidt by hand, and predict the angle between its last
# two vectors. What does one pass of MGS give?

# %% tags=["hide-cell"]
# Both lose only their part along q0, leaving (0, -d, d, 0) and
# (0, -d, 0, d). The cosine is 1/2, so the angle is 60 degrees.
a = np.vstack([np.ones(3), 1e-4 * np.eye(3)]).astype(np.float32)
q, _ = classical(a)
assert np.isclose(q[:, 1] @ q[:, 2], 0.5)
q, _ = mgs(a, reorthogonalize=False)
assert abs(q[:, 1] @ q[:, 2]) < 1e-6

# %% [markdown]
# **2.** Orthogonalise the functions $1, x, x^2, x^3$, sampled finely on
# $[-1, 1]$. Which well-known polynomials appear?

# %% tags=["hide-cell"]
# Legendre's, once each is scaled to equal 1 at x = 1.
x = np.linspace(-1, 1, 5001)
q, _ = mgs(x[:, None] ** np.arange(4))
legendre = np.polynomial.legendre.legvander(x, 3)
assert np.allclose(q / q[-1], legendre, atol=2e-3)
