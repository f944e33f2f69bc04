# %% [markdown]
# # A norm over the whole range
#
# The entries of an unnormalised partition function easily reach
# $10^{200}$. Their norm is a perfectly good double, but their squares are
# not:

# %%
import numpy as np

huge = np.array([3e200, 4e200])
with np.errstate(over="ignore"):
    assert np.linalg.norm(huge) == np.inf
assert np.linalg.norm(1 / huge) == 0

# %% [markdown]
# The cure is to divide by the largest entry first. That costs two more
# passes, so we try the plain sum of squares and rescale only when it lands
# near either end of the range. The norm is also the cheapest test for NaN
# and infinity, since either one poisons it.

# %% tags=["export"] module="tenet.dense.magnitude"
"""Sizes of arrays, without overflow or underflow."""

from typing import Any

import numpy as np

from tenet.dense.scaling import Array, exponent_of, rescaled

# BLAS wakes its threads for a longer dot product. They then spin for
# milliseconds, on the cores that the next factorization needs.
SHORT = 10_000
PIECE = 4096


def dot(a: Array, b: Array) -> Any:
    """``vdot(a, b)``, with an error that does not grow with the length.

    One running total would soon be too large to feel the next term. So BLAS
    sums short pieces, and we add those up in double precision.
    """
    if a.size < SHORT:
        return np.vdot(a, b)
    whole = a.size - a.size % PIECE
    with np.errstate(all="ignore"):
        sums = np.vecdot(*(x[:whole].reshape(-1, PIECE) for x in (a, b)))
        total = sums.sum(dtype=np.promote_types(sums.dtype, float))
        return (total + np.vdot(a[whole:], b[whole:])).astype(sums.dtype)


def sum_of_squares(flat: Array) -> Any:
    """The squared norm of a contiguous vector; it may overflow."""
    if flat.size < SHORT:
        return np.vdot(flat, flat).real
    parts = flat.view(flat.real.dtype)
    return dot(parts, parts)


def vector_norm(flat: Array) -> Any:
    """The 2-norm of a contiguous vector, at any scale."""
    squares = sum_of_squares(flat)
    low, high = (1e-25, 1e35) if squares.itemsize == 4 else (1e-280, 1e300)
    if low < squares < high or not (exponent := exponent_of(flat)):
        return np.sqrt(squares)
    squares = sum_of_squares(rescaled(flat, -exponent))
    with np.errstate(over="ignore"):
        return np.ldexp(np.sqrt(squares), exponent)


# %%
assert np.isclose(vector_norm(huge), 5e200)
assert np.isclose(vector_norm(np.float32([3e-25, 4e-25])) * 1e25, 5)
assert np.isclose(vector_norm(np.full(20_000, 3 + 4j)), 5 * 20_000**0.5)
assert np.isnan(vector_norm(np.array([1, np.nan])))

# %% [markdown]
# We shall also need to take numbers apart into a phase and a size.


# %% tags=["export"]
def polar_form(values: Array) -> tuple[Array, Array]:
    """The phases of some numbers, 1 for a zero, and their magnitudes."""
    return np.where(values == 0, 1, np.sign(values)), abs(values)


# %%
print(*polar_form(np.array([-2, 0, 3j])))
