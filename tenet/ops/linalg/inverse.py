# Exported from notebooks/5_decompositions/09_inverse.py
"""Inverses, linear systems and Cholesky factors."""

from __future__ import annotations

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.protocol import Backend, backend_of
from tenet.blocks.packing import Array
from tenet.ops.composition import common_packings, mirrored
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.lowering import Axes, check_finite, lower
from tenet.structure.layout import (
    Structure,
    in_map_order,
    structure_of,
)
from tenet.tensor import (
    SymmetricTensor,
    check_tensor,
    derived,
    descending_from,
    stored,
    wrap,
    wrap_diagonal,
)


def solve_block(backend: Backend, a: Array, b: Array = None) -> tuple[Array]:
    """``inv(a) @ b``, or NaN if `a` is singular to working precision."""
    xp = backend.xp
    with np.errstate(all="ignore"):
        try:
            x = xp.linalg.inv(a) if b is None else xp.linalg.solve(a, b)
        except LinAlgError:
            return (np.full_like(a if b is None else b, np.nan),)
        if not x.size:
            return (x,)
        if b is None:
            terms, total = (abs(a.T) * abs(x)).sum(), 1.0
        else:
            share = abs(b) / xp.maximum(abs(b).max(), np.finfo(x.dtype).tiny)
            terms, total = (
                (share * (abs(a) @ abs(x))).sum(),
                (share * abs(b)).sum() / len(a) ** 0.5,
            )
        return (
            x
            * xp.where(
                terms * np.finfo(x.dtype).eps <= total / 4, 1, np.nan
            ).astype(x.dtype),
        )


def checked(t: SymmetricTensor, problem: str) -> SymmetricTensor:
    """`t`, unless it is concrete and some block has failed."""
    if not backend_of(stored(t)).is_traced(stored(t)):
        check_finite(t.structure, t.data, problem, LinAlgError)
    return t


def check_invertible(structure: Structure) -> None:
    if structure.rows.space != structure.cols.space:
        raise LinAlgError(
            f"a map from {structure.cols.space} to {structure.rows.space} has "
            "no inverse; see `pinv` and `lstsq`"
        )


SINGULAR = "the map is singular to working precision (see `pinv`, `lstsq`)"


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
    backend, structure, data = lower(t, axes)
    check_invertible(structure)
    result = in_map_order(mirrored(structure))
    if axes is None and t._diagonal is not None:
        with np.errstate(all="ignore"):
            inverse = wrap_diagonal(result, 1 / t._diagonal)
        return checked(descending_from(inverse, t), SINGULAR)
    (flat,) = backend.blockwise(solve_block, (data,), (structure.packing,))
    return checked(derived(result, flat, t), SINGULAR)


def check_right_side(a: SymmetricTensor, b: SymmetricTensor) -> None:
    check_tensor(a, b)
    lower(b, None)
    if a.codomain != b.codomain:
        raise ValueError(
            f"a @ x = b, but the codomains are {a.codomain} and {b.codomain}"
        )


def solve(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """The x with ``a @ x = b``, for an invertible map `a`; see `inv`."""
    check_right_side(a, b)
    _, structure, data = lower(a, None)
    check_invertible(structure)
    result = structure_of(a.provider, mirrored(structure).codomain + b.domain)
    dtype, backend = (
        np.promote_types(data.dtype, b.data.dtype),
        backend_of(data, b.data),
    )
    flats = data.astype(dtype), b.data.astype(dtype)
    (flat,) = backend.blockwise(
        solve_block, flats, common_packings(structure, b.structure)
    )
    return checked(derived(result, flat, a, b), SINGULAR)


def cholesky_block(backend: Backend, a: Array) -> tuple[Array]:
    try:
        return (backend.xp.linalg.cholesky(a),)
    except LinAlgError:
        return (a * np.nan,)


def cholesky(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The lower triangular L with ``L @ adjoint(L)`` equal to the map.

    Raises `numpy.linalg.LinAlgError` unless the map is positive definite.
    """
    backend, structure, data = lower_hermitian(t, axes, True, "cholesky")
    (flat,) = backend.blockwise(cholesky_block, (data,), (structure.packing,))
    return checked(
        wrap(in_map_order(structure), flat), "the map is not positive definite"
    )
