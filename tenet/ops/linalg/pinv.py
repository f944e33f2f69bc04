# Exported from notebooks/5_decompositions/09_inverse.py
"""Spectra without vectors, and what depends on the numerical rank."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from tenet.arguments import as_tolerance
from tenet.backends.numpy import drivers
from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array
from tenet.ops.composition import adjoint
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.inverse import (
    check_right_side,
    inv,
)
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.ops.linalg.polar import basis_free_svd
from tenet.structure.layout import (
    Structure,
)
from tenet.tensor import (
    SymmetricTensor,
    wrap,
    wrap_diagonal,
    wrap_spectrum,
)


def values_block(backend: Backend, a: Array, hermitian: bool) -> tuple[Array]:
    if backend.name == "numpy":
        return (drivers.values(a, hermitian),)
    linalg = backend.xp.linalg
    return (linalg.eigvalsh(a) if hermitian else linalg.svdvals(a),)


def values_of(
    backend: Backend, structure: Structure, data: Array, hermitian: bool
) -> SymmetricTensor:
    if backend.is_traced(data):  # derivatives need the vectors
        full = backend.eigh if hermitian else backend.svd
        values = full(data, structure.packing, None)[0 if hermitian else 1]
    else:
        (values,) = backend.blockwise(
            values_block, (data,), (structure.packing,), hermitian
        )
    return wrap_spectrum(frame_of(structure).middle, values, data)


def svdvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The S of `svd`, without the vectors."""
    return values_of(*lower(t, axes), hermitian=False)


def eigvalsh(
    t: SymmetricTensor, axes: Axes = None, *, check: bool = True
) -> SymmetricTensor:
    """The W of `eigh`, without the vectors."""
    return values_of(
        *lower_hermitian(t, axes, check, "eigvalsh"), hermitian=True
    )


def as_rtol(rtol: float | None, structure: Structure, data: Array) -> float:
    """A user's relative cutoff, or the default for this map."""
    if rtol is not None:
        return as_tolerance(rtol, "rtol")
    size = max(structure.rows.dim, structure.cols.dim)
    eps = float(np.finfo(data.dtype).eps)
    # Otherwise a long enough block would have no rank at all.
    return float(min(size * eps, eps**0.5))


def above_cutoff(s: SymmetricTensor, rtol: float) -> tuple[Array, Array]:
    """The values of a diagonal tensor, and which of them count as non-zero."""
    values = (
        s.data[s.structure.packing.diagonal].real
        if s._diagonal is None
        else s._diagonal
    )
    return values, values > rtol * values.max(initial=0)


def rank(
    t: SymmetricTensor, axes: Axes = None, *, rtol: float | None = None
) -> Any:
    """The dense rank: the qdims of the values above `rtol` of the largest.

    By default `rtol` is the machine epsilon times the larger dense dimension,
    but no more than the root of the epsilon. Under a JAX trace the result is
    a float, so that it can be NaN.
    """
    backend, structure, data = lower(t, axes)
    s = values_of(backend, structure, backend.frozen(data), False)
    values, large = above_cutoff(s, as_rtol(rtol, structure, data))
    qdims = structure.labels.qdims.repeat(s.legs[0].space.degeneracies)
    if backend.is_traced(values):
        qdims = qdims.astype(values.dtype)
        return (backend.xp.where(large, qdims, 0) + 0 * values).sum()
    return backend.xp.where(large, qdims, 0).sum() if qdims.size else 0


def cond(t: SymmetricTensor, axes: Axes = None) -> Any:
    """The largest singular value of the dense map over its smallest."""
    backend, structure, data = lower(t, axes)
    s = values_of(backend, structure, data, False)
    bond = s.legs[0].space
    # A multiplet that the bond lacks has a dimension of at least 1.
    shorter = min(structure.rows.dim, structure.cols.dim)
    if not bond.sectors or bond.dim < shorter - 0.5:
        return math.inf  # the dense map has zeros that no block accounts for
    values, _ = above_cutoff(s, 0)
    with np.errstate(all="ignore"):
        return backend.xp.where(
            values.min() == 0, np.inf, values.max() / values.min()
        )[()]


def pseudo_inverse_factors(
    t: SymmetricTensor, axes: Axes, rtol: float | None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """Two maps whose product is the pseudo-inverse."""
    _, structure, data = lower(t, axes)
    rtol = as_rtol(rtol, structure, data)
    u, s, vh = basis_free_svd(wrap(structure, data), None, rtol)
    values, large = above_cutoff(s, rtol)
    keep, fill = (
        wrap_diagonal(s.structure, x.astype(s.dtype)) for x in (large, ~large)
    )
    # Inverting S as a matrix lets it carry its tangent under JAX.
    if s._diagonal is None:
        inverse = keep @ inv(keep @ s @ keep + fill)
    else:
        inverse = wrap_diagonal(
            s.structure, large / np.where(large, values, 1)
        )
    return adjoint(vh) @ inverse, adjoint(u)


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
    left, right = pseudo_inverse_factors(t, axes, rtol)
    return left @ right


def lstsq(
    a: SymmetricTensor, b: SymmetricTensor, *, rtol: float | None = None
) -> SymmetricTensor:
    """The smallest x that minimises ``norm(a @ x - b)``; see `pinv`."""
    check_right_side(a, b)
    left, right = pseudo_inverse_factors(a, None, rtol)
    return left @ (right @ b)
