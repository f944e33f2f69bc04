# Exported from notebooks/5_decompositions/12_pinv.py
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
