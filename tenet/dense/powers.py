# Exported from notebooks/2_blocks/06_powers.py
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
