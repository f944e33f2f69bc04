# %% [markdown]
# # Functions of one matrix
#
# Every backend needs the roots, the logarithm and the exponential of a matrix.
# They share the functions of this chapter.
#
# ## Powers and logarithms
#
# A function of a matrix acts on its eigenvalues: $f(A) = V f(W) V^{-1}$. For a
# Hermitian matrix that is also the algorithm. Others may have no good $V$, and
# go to SciPy's Schur methods.
#
# A density matrix often has eigenvalues like $-10^{-17}$. Taken at face value
# they would make its square root complex, so within rounding we count them as
# zero. For a positive power, rounding is judged by the *whole* tensor, since a
# block may be nothing but noise. A value of $+10^{-17}$ from a factorization
# is noise just as well. One that stands on the diagonal of a diagonal block is
# exact, and we leave it alone.

# %% tags=["export"] module="tenet.dense.powers"
"""Principal powers and logarithms of NumPy matrices.

An exponent of None means the logarithm.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg

from tenet.dense.magnitude import vector_norm
from tenet.dense.scaling import Array

Factorize: TypeAlias = Callable[[Array], Sequence[Array]]
NOISE = 8  # roundings of the norm, up to which a value may be a zero


def on_the_cut(values: Any) -> Any:
    """Which values are negative; rounding must not pick their branch."""
    return abs(values.imag) < -values.real * np.finfo(values.dtype).eps ** 0.5


def _of_values(values: Array, exponent: float | None, noise: Any) -> Array:
    """The function of each value; negative ones within `noise` are zero."""
    negative = on_the_cut(values)
    values = np.where(negative, values.real, values)
    values[negative & (abs(values) <= noise)] = 0
    values = values + 0j if (values.real < 0).any() else values
    with np.errstate(all="ignore"):
        return np.log(values) if exponent is None else values**exponent


def of_diagonals(
    values: Array, sizes: Sequence[int], exponent: float | None
) -> Array:
    """`power`, for diagonal blocks of these sizes and with these values."""
    scale = vector_norm(values)
    if (exponent or 0) <= 0 and on_the_cut(values).any():
        blocks = np.split(values, np.cumsum(sizes)[:-1])
        scale = np.repeat(list(map(vector_norm, blocks)), sizes)
    noise = NOISE * np.finfo(values.dtype).eps * scale
    return _of_values(values, exponent, noise)


# %% [markdown]
# Schur methods want an invertible matrix. A singular one may still have roots,
# so we split its null space off first. With the null vectors at the front of
# the basis,
#
# $$A = \begin{pmatrix}0&X\\0&C\end{pmatrix},\qquad
# A^p = \begin{pmatrix}0&XC^{-1}C^p\\0&C^p\end{pmatrix}.$$
#
# If $XC^{-1}$ is infinite or enormous, $A$ has a Jordan block at zero, and no
# roots.


# %% tags=["export"]
def _of_invertible(a: Array, exponent: float | None, eps: float) -> Array:
    """SciPy's function, with the eigenvalues moved clear of the branch cut."""
    t, q = scipy.linalg.schur(a, "complex")
    w, turn = t.diagonal().copy(), 1.0
    negative = abs(w.imag) < -w.real * eps**0.5
    if (exponent or 0) > 0:
        noise = negative & (abs(w) <= NOISE * eps * np.linalg.norm(a))
        t, negative = t - 2 * np.diag(w * noise), negative & ~noise
    if negative.any():
        turn = np.exp(2j * eps**0.5)
    with warnings.catch_warnings(action="ignore"):  # of being near singular
        if exponent is None:
            f = scipy.linalg.logm(t / turn) + np.log(turn) * np.eye(len(a))
        elif exponent == 0.5:
            f = scipy.linalg.sqrtm(t / turn) * turn**0.5
        else:
            f = scipy.linalg.fractional_matrix_power(t / turn, exponent)
            f = f * turn**exponent
    result: Array = q @ f @ q.conj().T
    return result if negative.any() or a.dtype.kind == "c" else result.real


# %% tags=["export"]
def _by_schur(a: Array, exponent: float | None, svd: Factorize) -> Array:
    """The function of any one matrix; NaN if it has none."""
    size, eps = float(abs(a).max()), float(np.finfo(a.dtype).eps)
    unit, nulls = a.astype(np.result_type(a, float)) / size, 0
    if (exponent or 0) > 0:
        _, s, vh = svd(unit)
        nulls = int(np.count_nonzero(s <= NOISE * eps * np.linalg.norm(s)))
    result: Array
    if nulls:
        kept, null = vh[:-nulls], vh[-nulls:]
        image = unit @ kept.conj().T
        try:
            shear = np.linalg.solve((kept @ image).T, (null @ image).T).T
        except np.linalg.LinAlgError:
            return a * np.nan
        if not abs(shear).max() <= 0.1 / eps**0.5:
            return a * np.nan
        inner = _of_invertible(kept @ image, exponent, eps)
        result = (kept.conj().T + null.conj().T @ shear) @ inner @ kept
    else:
        result = _of_invertible(unit, exponent, eps)
    if exponent is None:
        result = result + np.log(size) * np.eye(len(a))
    else:
        result = result * np.power(size, exponent)
    dtype = a.dtype.char.upper() if result.dtype == complex else a.dtype
    return np.asarray(result, dtype)


# %% [markdown]
# A matrix takes the simplest way that fits it. Each
# [backend](07_protocol.py) brings its own `eigh` and `svd`.


# %% tags=["export"]
def power(
    a: Array,
    exponent: float | None,
    whole: float,
    eigh: Factorize,
    svd: Factorize,
) -> Array:
    """The function of a block of a tensor whose norm is `whole`."""
    own, rounding = vector_norm(a.ravel()), NOISE * np.finfo(a.dtype).eps
    positive = (exponent or 0) > 0
    noise = rounding * (whole if positive else own)
    if np.count_nonzero(a) == np.count_nonzero(a.diagonal()):
        return np.diag(_of_values(a.diagonal(), exponent, noise))
    if abs(a - a.conj().T).max() > rounding * own and own > noise / 2:
        return _by_schur(a, exponent, svd)
    w, v = eigh(0.5 * a + 0.5 * a.conj().T)
    if positive:
        w[abs(w) <= rounding * own] = 0
    with np.errstate(all="ignore"):
        result: Array = v * _of_values(w, exponent, noise) @ v.conj().T
    return result


# %% [markdown]
# The density matrix of a pure state has an eigenvalue that rounding has made
# negative, and its root is real all the same. A triangle goes the other way.


# %%
def root(a: Array) -> Array:
    return power(a, 0.5, np.linalg.norm(a), np.linalg.eigh, np.linalg.svd)


state = np.random.default_rng(0).normal(size=6)
rho, triangle = np.outer(state, state), np.array([[4.0, 5], [0, 9]])
assert np.linalg.eigvalsh(rho)[0] < 0 and root(rho).dtype == float
assert np.allclose(root(rho) @ root(rho), rho)
print(root(triangle).round(12))
assert np.allclose(root(triangle), [[2, 1], [0, 3]])

# %% [markdown]
# ## The exponential
#
# SciPy has it, but overflows on the powers of an enormous matrix even where
# the result is harmless. Since $e^A = (e^{A/2^s})^{2^s}$, we can then scale
# the matrix down and try again.

# %% tags=["export"] module="tenet.dense.exponential"
"""The exponential of one matrix, of any norm."""

from tenet.dense.scaling import exponent_of, rescaled


def expm(a: Array) -> Array:
    """SciPy's exponential, computed in double precision."""
    double = a.astype(np.result_type(a, float))
    with np.errstate(all="ignore"):
        result = scipy.linalg.expm(double)
        if not np.isfinite(result).all():
            excess = max(0, int(exponent_of(a)) - 64)
            result = scipy.linalg.expm(rescaled(double, -excess))
            for _ in range(excess):
                result = result @ result
        return np.asarray(result, a.dtype)


# %%
assert not expm(-1e300 * np.array([[2.0, 1], [1, 2]])).any()

# %% [markdown]
# ## Exercises
#
# 1. Find a matrix with no square root at all.

# %% tags=["hide-cell"]
# A root of this one would have zero eigenvalues, and so would square to zero.
assert np.isnan(root(np.array([[0.0, 1], [0, 0]]))).all()
