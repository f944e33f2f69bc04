# %% [markdown]
# # Powers and logarithms
#
# A fractional power or a logarithm is taken
# [block by block](../2_blocks/06_powers.py). A whole power needs only
# products: we square once for each binary digit of the exponent.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.powers"
"""Powers, roots and logarithms of a square map."""

from __future__ import annotations

import math
import numbers

import numpy as np
from numpy.linalg import LinAlgError

from tenet.ops.linalg.inverse import inv
from tenet.ops.linalg.lowering import Axes, checked, is_traced, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import SymmetricTensor, wrap


# %% tags=["export"]
def _power(
    t: SymmetricTensor, exponent: float | None, name: str
) -> SymmetricTensor:
    """A fractional power of a lowered map, or for None its logarithm."""
    check_square(t.structure, name)
    blocks, structure = t.blocks, in_map_order(t.structure)
    if exponent is None or exponent < 0:
        # This refuses a singular map, or under a trace makes it NaN.
        constant = blocks.backend.stop_gradient(blocks.array)
        inverse = inv(wrap(structure, blocks.with_array(constant)))
        if is_traced(inverse):
            blocks = blocks.with_array(blocks.array * (1 + 0 * inverse.data))
    result = wrap(structure, blocks.power(exponent))
    return checked(result, f"{name} has no finite value", LinAlgError)


def sqrtm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal square root of a square map; see `matrix_power`.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.sqrtm(9 * one).data
    array([3.])
    """
    return _power(lower(t, axes), 0.5, "sqrtm")


def logm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal logarithm of an invertible map; see `matrix_power`."""
    return _power(lower(t, axes), None, "logm")


# %% tags=["export"]
def matrix_power(
    t: SymmetricTensor, exponent: float, axes: Axes = None
) -> SymmetricTensor:
    """A real power of the square map ``repartition(t, *axes)``.

    A real map with negative eigenvalues has complex fractional powers. Under
    a JAX trace the type cannot change, so the result is NaN unless `t` is
    complex.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the result is not finite, as for a negative power of a singular map.
    """
    if isinstance(exponent, bool) or not isinstance(exponent, numbers.Real):
        raise TypeError(f"exponent must be a real number, not {exponent!r}")
    if not math.isfinite(exponent):
        raise ValueError(f"exponent must be finite, not {exponent}")
    if exponent != (whole := int(exponent)):
        return _power(lower(t, axes), float(exponent), "matrix_power")
    base = lower(t, axes)
    check_square(base.structure, "matrix_power")
    square = in_map_order(base.structure)
    ones = np.ones(sum(square.rows.totals), base.dtype)
    result = wrap(square, base.blocks.store_values(square.packing, ones))
    base = inv(base) if whole < 0 else base
    with np.errstate(all="ignore"):
        for bit in f"{abs(whole):b}":
            result = result @ result @ base if bit == "1" else result @ result
    return checked(result, "matrix_power overflows", LinAlgError)


# %% [markdown]
# The commonest use is to share $S$ evenly between the two halves of a split.
# The second is entropy, $-\operatorname{tr}\rho\ln\rho$.

# %%
from tenet import IN, OUT, GradedSpace, Leg, adjoint, allclose, norm
from tenet.ops.contraction import trace
from tenet.ops.linalg.svd import svd
from tenet.symmetry import SU2, SU2Sector

v = GradedSpace.new(SU2, {SU2Sector(0): 3, SU2Sector(1): 2})
b = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN), Leg(v, IN)], seed=1)
u, s, vh = svd(b / norm(b))
root = sqrtm(s)
assert allclose((u @ root) @ (root @ vh), b / norm(b))

rho = u @ s @ s @ adjoint(u)
weights = s.to_dense().diagonal() ** 2
assert np.isclose(-trace(rho @ logm(rho)), -weights @ np.log(weights))
print(f"entropy {-trace(rho @ logm(rho)):.6f}")

# %% [markdown]
# ## Exercises
#
# 1. Take the cube root of a real map, and cube it. Why is the result complex?

# %% tags=["hide-cell"]
# This map has a negative eigenvalue, whose principal root is not real.
a = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
cube = matrix_power(matrix_power(a, 1 / 3), 3)
assert allclose(cube, a) and cube.dtype == complex
