# Exported from notebooks/2_blocks/06_powers.py
"""The exponential of one matrix, of any norm."""

import numpy as np
import scipy.linalg

from tenet.dense.scaling import Array, exponent_of, rescaled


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
