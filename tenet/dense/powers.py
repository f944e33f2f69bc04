# Exported from notebooks/2_blocks/06_exponential.py
"""Principal powers and logarithms of NumPy matrices."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from tenet.dense import drivers
from tenet.dense.magnitude import vector_norm
from tenet.dense.packing import Matrix, Packing
from tenet.dense.threads import run_each


def on_the_cut(values: Any) -> Any:
    """Which values are negative; rounding must not pick their branch."""
    return abs(values.imag) < -values.real * np.finfo(values.dtype).eps ** 0.5


def of_values(
    values: Matrix, exponent: float | None, size: Any = None
) -> Matrix:
    """A power, or for None the logarithm; rounding is relative to `size`."""
    if values.dtype.kind == "c":
        values = np.where(on_the_cut(values), values.real, values)
    else:
        size = vector_norm(values) if size is None else size
        noise = 8 * np.finfo(values.dtype).eps * size
        values = np.where(values < -noise, values, values.clip(0))
        values = values + 0j if (values < 0).any() else values
    with np.errstate(all="ignore"):
        return np.log(values) if exponent is None else values**exponent


def by_schur(a: Matrix, exponent: float | None) -> Matrix:
    size: Any = float(abs(a).max())
    unit = a.astype(np.result_type(a, float)) / size
    rank = np.linalg.matrix_rank(unit)
    if rank < len(a) and np.linalg.matrix_rank(unit @ unit) < rank:
        return a * np.nan  # a Jordan block at zero has no roots
    if on_the_cut(np.linalg.eigvals(unit).astype(a.dtype.char.upper())).any():
        turn = np.exp(2j * float(np.finfo(a.dtype).eps) ** 0.5)
        unit, size = unit / turn, size * turn
    result: Matrix
    if exponent is None:
        result = scipy.linalg.logm(unit) + np.log(size) * np.eye(len(a))
    elif exponent == 0.5:
        result = scipy.linalg.sqrtm(unit) * size**0.5
    else:
        result = scipy.linalg.fractional_matrix_power(unit, exponent)
        result = result * np.power(size, exponent)
    rounding = 100 * np.finfo(a.dtype).eps * abs(result).max()
    if a.dtype.kind != "c" and abs(result.imag).max() <= rounding:
        return result.real.astype(a.dtype)
    return result.astype(np.promote_types(a.dtype, np.complex64))


def power(flat: Matrix, packing: Packing, exponent: float | None) -> Matrix:
    """The function of every matrix in a buffer; not finite if it has none."""
    size = vector_norm(flat)

    def one(a: Matrix) -> Any:
        own, rounding = vector_norm(a.ravel()), 8 * np.finfo(a.dtype).eps
        # Only for a positive power may a small block pass for noise.
        scale = size if (exponent or 0) > 0 else own
        skew = abs(a - a.conj().T).max(initial=0)
        if skew > rounding * own and own > rounding * scale / 2:
            return by_schur(a, exponent)
        w, v = drivers.eigh(0.5 * a + 0.5 * a.conj().T)
        with np.errstate(all="ignore"):
            return np.matmul(v * of_values(w, exponent, scale), v.conj().T)

    blocks = (packing.split(flat),)
    results = run_each(one, blocks, 30 * packing.work, packing.costs)
    return np.concatenate(results, axis=None)
