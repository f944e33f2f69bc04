# %% [markdown]
# # Rank, and the pseudo-inverse
#
# Some questions need only the values of a decomposition, and a backend may
# find those faster without the vectors.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.pinv"
"""Spectra without vectors, and what depends on the numerical rank."""

from __future__ import annotations

import math

import numpy as np
from numpy.linalg import LinAlgError

from tenet.arguments import as_tolerance
from tenet.backends.protocol import Factorization
from tenet.backends.registry import backend_of
from tenet.blocks.packing import Array
from tenet.ops.composition import adjoint
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.inverse import check_right_side, inv
from tenet.ops.linalg.lowering import (
    Axes,
    checked,
    frame_of,
    framed,
    is_traced,
    lower,
)
from tenet.tensor import Scalar, SymmetricTensor, wrap


# %% tags=["export"]
def _spectrum(t: SymmetricTensor, found: Factorization) -> SymmetricTensor:
    """The middle factor of a factorization of `t`."""
    middle = frame_of(t.structure).middle
    return wrap(
        middle, t.blocks.store_values(middle.packing, found.spectrum())
    )


def svdvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The S of `svd`, without the vectors."""
    t = lower(t, axes)
    return _spectrum(t, t.blocks.svd())


def eigvalsh(
    t: SymmetricTensor, axes: Axes = None, *, check: bool = True
) -> SymmetricTensor:
    """The W of `eigh`, without the vectors."""
    t = lower_hermitian(t, axes, check, "eigvalsh")
    return _spectrum(t, t.blocks.eigh())


# %% [markdown]
# The rank counts the values that are not small.
# "Small" must mean small against the largest value of *any* sector. Judged on
# its own, a block of pure noise looks perfectly healthy, and inverting it
# would turn that noise into the largest part of the answer.


# %% tags=["export"]
def _as_rtol(rtol: float | None, t: SymmetricTensor) -> float:
    """A user's relative cutoff, or the default for this map."""
    if rtol is not None:
        return as_tolerance(rtol, "rtol")
    size = max(t.structure.rows.dim, t.structure.cols.dim)
    eps = float(np.finfo(t.dtype).eps)
    # Otherwise a long enough block would have no rank at all.
    return float(min(size * eps, eps**0.5))


def _above_cutoff(diagonal: Array, rtol: float) -> tuple[Array, Array]:
    """The singular values, and which of them count as non-zero."""
    xp = backend_of(diagonal).xp
    values = xp.real(diagonal)
    return values, values > rtol * (xp.max(values) if values.size else 0)


def rank(
    t: SymmetricTensor, axes: Axes = None, *, rtol: float | None = None
) -> Scalar:
    """The dense rank: the qdims of the values above `rtol` of the largest.

    By default `rtol` is the machine epsilon times the larger dense dimension,
    but no more than the root of the epsilon. Under a JAX trace the result is
    a float, so that it can be NaN.
    """
    t = lower(t, axes)
    backend, xp = t.blocks.backend, t.blocks.backend.xp
    constant = t.blocks.with_array(backend.stop_gradient(t.blocks.array))
    s = _spectrum(t, constant.svd())
    values, large = _above_cutoff(s.blocks.diagonal(), _as_rtol(rtol, t))
    qdims = t.structure.labels.qdims.repeat(s.legs[0].space.degeneracies)
    qdims = qdims if qdims.size else qdims.astype(int)
    if backend.is_traced(values):
        qdims = qdims.astype(values.dtype)
        return xp.sum(xp.where(large, qdims, 0) + 0 * values)
    return xp.sum(xp.where(large, backend.asarray(qdims, values), 0))


def cond(t: SymmetricTensor, axes: Axes = None) -> Scalar:
    """The largest singular value of the dense map over its smallest."""
    t = lower(t, axes)
    s, xp = _spectrum(t, t.blocks.svd()), t.blocks.backend.xp
    bond = s.legs[0].space
    # A multiplet that the bond lacks has a dimension of at least 1.
    shorter = min(t.structure.rows.dim, t.structure.cols.dim)
    if not bond.sectors or bond.dim < shorter - 0.5:
        return math.inf  # the dense map has zeros that no block accounts for
    values, _ = _above_cutoff(s.blocks.diagonal(), 0)
    smallest = xp.min(values)
    with np.errstate(all="ignore"):
        return xp.where(smallest == 0, np.inf, xp.max(values) / smallest)[()]


# %% [markdown]
# The pseudo-inverse inverts the large values, and leaves zeros for the rest.


# %% tags=["export"]
def _inverted(s: SymmetricTensor, rtol: float) -> SymmetricTensor:
    """The S of an SVD, with its large values inverted and the rest zero."""
    bond, diagonal = s.structure, s.blocks.diagonal()

    def on_bond(values: Array) -> SymmetricTensor:
        """The map with this diagonal."""
        return wrap(bond, s.blocks.store_values(bond.packing, values))

    if is_traced(s):  # inverting S as a map lets it carry its tangent
        _, large = _above_cutoff(diagonal, rtol)
        keep, fill = (on_bond(x.astype(s.dtype)) for x in (large, ~large))
        return keep @ inv(keep @ s @ keep + fill)
    values, large = _above_cutoff(s.blocks.backend.to_host(diagonal), rtol)
    with np.errstate(over="ignore"):
        inverses = 1 / np.where(large, values, np.inf)
    return checked(on_bond(inverses), "an inverse overflows", LinAlgError)


def _pinv_factors(
    t: SymmetricTensor, rtol: float | None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """Two maps whose product is the pseudo-inverse of a lowered tensor."""
    rtol, frame = _as_rtol(rtol, t), frame_of(t.structure)
    u, s, vh = framed(t, frame, t.blocks.svd().basis_free_factors(rtol))
    return adjoint(vh) @ _inverted(s, rtol), adjoint(u)


def pinv(
    t: SymmetricTensor, axes: Axes = None, *, rtol: float | None = None
) -> SymmetricTensor:
    """The Moore-Penrose inverse; one cutoff for all sectors, as in `rank`.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[2, 0], [0, 1e-20]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.pinv(t).data
    array([0.5, 0. ])
    """
    left, right = _pinv_factors(lower(t, axes), rtol)
    return left @ right


def lstsq(
    a: SymmetricTensor, b: SymmetricTensor, *, rtol: float | None = None
) -> SymmetricTensor:
    """The smallest x that minimises ``norm(a @ x - b)``; see `pinv`."""
    check_right_side(a, b)
    left, right = _pinv_factors(a, rtol)
    return left @ (right @ b)


# %% [markdown]
# Here is a map with one block of rank two, and one of pure noise.

# %%
import scipy.linalg

from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    allclose,
    dagger,
    from_matrices,
    norm,
)
from tenet.symmetry import SU2, U1, SU2Sector

space = GradedSpace.new(U1, {0: 3, 1: 1})
matrices = {0: np.arange(1, 10).reshape(3, 3) / 10, 1: [[1e-20]]}
noisy = from_matrices([Leg(space, OUT), Leg(space, IN)], matrices)
print(f"rank {rank(noisy):g}, condition number {cond(noisy):.0e}")
assert rank(noisy) == 2 and cond(noisy) > 1e16
assert np.allclose(pinv(noisy).to_dense(), scipy.linalg.pinv(noisy.to_dense()))

v = GradedSpace.new(SU2, {SU2Sector(0): 3, SU2Sector(1): 2})
b = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN), Leg(v, IN)], seed=1)
tall = dagger(b)
target = SymmetricTensor.random(tall.legs, seed=2)
residual = tall @ lstsq(tall, target) - target
assert norm(b @ residual) < 1e-12  # what is left is orthogonal to the columns

# %% [markdown]
# ## Exercises
#
# 1. Find the isometry of the polar decomposition of `tall` with
#    `matrix_power`.

# %% tags=["hide-cell"]
from tenet.ops.linalg.polar import polar
from tenet.ops.linalg.powers import matrix_power

assert allclose(tall @ matrix_power(b @ tall, -0.5), polar(tall)[0])

# %% [markdown]
# 2. That formula squares something. What, and why should you care?

# %% tags=["hide-cell"]
# The condition number, so it loses twice as many digits as `polar` does.
assert np.isclose(cond(b @ tall), cond(tall) ** 2)
