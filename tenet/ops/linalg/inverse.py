# Exported from notebooks/5_decompositions/09_inverse.py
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
