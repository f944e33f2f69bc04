# %% [markdown]
# # Inverting and solving
#
# Whatever can be done to a matrix can be done to a symmetric map, block by
# block. The work in this chapter and the next three lies at the edges: sectors
# that only one side has, blocks that are singular, and blocks that are nothing
# but rounding noise.
#
# Elimination on a singular matrix seldom meets an exact zero. It divides by
# rounding noise instead, and returns entries like $10^{16}$. We can tell, by
# asking how much cancellation it takes to get $b$ out of $Ax$. The measure
# $|A||x|$ against $|b|$ does not mind a matrix that is merely badly scaled,
# such as $S$.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.inverse"
"""Inverses, linear systems and Cholesky factors."""

from __future__ import annotations

import functools

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.protocol import Backend
from tenet.backends.registry import promoted
from tenet.blocks.packing import Array, Matrix
from tenet.blocks.storage import Blocks, Diagonal
from tenet.ops.composition import common_packings, mirrored
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.lowering import Axes, checked, lower
from tenet.structure.layout import Structure, in_map_order, structure_of
from tenet.tensor import SymmetricTensor, wrap

# %% tags=["export"]
_SINGULAR = "the map is singular to working precision (see `pinv`, `lstsq`)"


def _solve_block(backend: Backend, a: Array, b: Array = None) -> list[Array]:
    """``inv(a) @ b``, or NaN if `a` is singular to working precision."""
    xp, info = backend.xp, backend.xp.finfo(a.dtype)
    with np.errstate(all="ignore"):
        try:
            x = xp.linalg.inv(a) if b is None else xp.linalg.solve(a, b)
        except LinAlgError:
            return [(a if b is None else b) * np.nan]
        if not x.size:
            return [x]
        if b is None:
            terms, total = xp.sum(abs(a.T) * abs(x)), 1.0
        else:
            share = abs(b) / xp.maximum(xp.max(abs(b)), info.smallest_normal)
            terms = xp.sum(share * (abs(a) @ abs(x)))
            total = xp.sum(share * abs(b)) / a.shape[0] ** 0.5
        is_regular = terms * info.eps <= total / 4
        if not backend.is_traced(x):
            return [x if is_regular else x * np.nan]
        return [x * xp.where(is_regular, 1, np.nan)]


def _inverse_structure(structure: Structure) -> Structure:
    """The legs of the inverse; raise if they allow none."""
    if structure.rows.space != structure.cols.space:
        raise LinAlgError(
            f"a map from {structure.cols.space} to {structure.rows.space} has "
            "no inverse; see `pinv` and `lstsq`"
        )
    return in_map_order(mirrored(structure))


# %% [markdown]
# A kernel cannot raise an error under a JAX trace. So it returns NaN, and we
# look for that afterwards, if we can.


# %% tags=["export"]
def _inverse(t: SymmetricTensor) -> SymmetricTensor:
    """The inverse, which is not finite in the singular sectors."""
    result = _inverse_structure(t.structure)
    kernels = _solve_block, lambda d: [1 / d]
    return wrap(result, *t.blocks.blockwise(*kernels, [result.packing]))


def inv(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The inverse of the map ``repartition(t, *axes)``.

    Raises
    ------
    numpy.linalg.LinAlgError
        If it is singular to working precision. Under JAX traces, NaN.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.inv(4 * one).data
    array([0.25])
    """
    return checked(_inverse(lower(t, axes)), _SINGULAR, LinAlgError)


def check_right_side(a: SymmetricTensor, b: SymmetricTensor) -> None:
    """Raise unless ``a @ x = b`` is a fit problem."""
    if lower(a, None).codomain != lower(b, None).codomain:
        raise ValueError(
            f"a @ x = b, but the codomains are {a.codomain} and {b.codomain}"
        )


# %% [markdown]
# `solve` has two operands, which `blockwise` on one tensor does not cover. We
# write it for each kind of storage, and let Python's `singledispatch` choose
# by the type of the first argument.


# %% tags=["export"]
@functools.singledispatch
def _solve(blocks: Blocks, a: SymmetricTensor, b: SymmetricTensor) -> Blocks:
    """The blocks of x, by elimination in the `blocks` of `a`."""
    backend, *flats = promoted(blocks.array, b.data)
    packings = common_packings(a.structure, b.structure)
    (flat,) = backend.blockwise(_solve_block, tuple(flats), packings)
    return Blocks(b.structure.packing, flat)


@_solve.register
def _(blocks: Diagonal, a: SymmetricTensor, b: SymmetricTensor) -> Blocks:
    """For a diagonal `a`, a scaling."""
    with np.errstate(all="ignore"):
        return (_inverse(a) @ b).blocks


def solve(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """The x with ``a @ x = b``, for an invertible map `a`; see `inv`."""
    check_right_side(a, b)
    legs = _inverse_structure(a.structure).codomain + b.domain
    x = wrap(structure_of(a.provider, legs), _solve(a.blocks, a, b))
    return checked(x, _SINGULAR, LinAlgError)


# %% [markdown]
# The Cholesky factor is a triangular square root of a positive map.


# %% tags=["export"]
def _cholesky_block(backend: Backend, a: Array) -> list[Array]:
    """The factor of one matrix, or NaN if it has none."""
    try:
        return [backend.xp.linalg.cholesky(a)]
    except LinAlgError:
        return [a * np.nan]


def _cholesky_diagonal(d: Matrix) -> list[Matrix]:
    """The same for a diagonal matrix."""
    return [np.where(d.real > 0, np.sqrt(d), np.nan)]


def cholesky(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The lower triangular L with ``L @ adjoint(L)`` equal to the map.

    Raises `numpy.linalg.LinAlgError` unless the map is positive definite.
    """
    t = lower_hermitian(t, axes, True, "cholesky")
    kernels = _cholesky_block, _cholesky_diagonal
    found = t.blocks.blockwise(*kernels, [t.structure.packing])
    factor = wrap(in_map_order(t.structure), *found)
    return checked(factor, "the map is not positive definite", LinAlgError)


# %%
from numpy.typing import ArrayLike

from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    adjoint,
    allclose,
    dagger,
    from_matrices,
    identity,
)
from tenet.symmetry import SU2, U1, SU2Sector

v = GradedSpace.new(SU2, {SU2Sector(0): 3, SU2Sector(1): 2})
a = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
b = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN), Leg(v, IN)], seed=1)
assert allclose(inv(a) @ a, identity(v)) and allclose(a @ solve(a, b), b)
factor = cholesky(a @ adjoint(a))
assert allclose(factor @ adjoint(factor), a @ adjoint(a))


# %% [markdown]
# NumPy inverts a matrix of rank two without a word. We refuse it, but not a
# matrix that is merely badly scaled.


# %%
def blocks(*matrices: ArrayLike) -> SymmetricTensor:
    """The U(1) map with these square blocks, in charges 0, 1, ..."""
    space = GradedSpace.new(U1, dict(enumerate(map(len, matrices))))
    legs = Leg(space, OUT), Leg(space, IN)
    return from_matrices(legs, dict(enumerate(matrices)))


rank_two = np.arange(1, 10).reshape(3, 3) / 10
print(f"NumPy's inverse reaches {abs(np.linalg.inv(rank_two)).max():.0e}")
with np.testing.assert_raises_regex(LinAlgError, r"singular.*charge=1"):
    inv(blocks([[1]], rank_two))
assert inv(blocks(np.diag([1, 1e-30]))).data[-1] > 9e29

# %% [markdown]
# ## Exercises
#
# 1. Solve $AA^\dagger x = b$ with the Cholesky factor.

# %% tags=["hide-cell"]
x = solve(dagger(factor), solve(factor, b))
assert allclose(a @ adjoint(a) @ x, b)
