# Exported from notebooks/5_decompositions/09_inverse.py
"""A user's function of a spectrum."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tenet.backends.protocol import Backend, TracingBackend, backend_of
from tenet.blocks.packing import Array
from tenet.dense.magnitude import vector_norm
from tenet.ops.composition import adjoint
from tenet.ops.linalg.eigh import ROUNDING, eigh, lower_hermitian
from tenet.ops.linalg.inverse import (
    checked,
)
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.structure.layout import (
    Structure,
    check_square,
    in_map_order,
)
from tenet.tensor import (
    SymmetricTensor,
    as_array,
    descending_from,
    wrap,
    wrap_diagonal,
)


def apply(f: Callable[[Array], Any], values: Array) -> Array:
    """``f(values)``, as a like array of a type that tensors can hold."""
    found = as_array(f(values))
    if found.shape != values.shape:
        raise ValueError(
            f"f must return one number for each value, but it took the shape "
            f"{values.shape} to {found.shape}"
        )
    precision = values.dtype.char
    complex_ = found.dtype.kind == "c"
    return found.astype(precision.upper() if complex_ else precision.lower())


def traced_funm(
    backend: Backend, structure: Structure, data: Array, f: Any
) -> Array:
    """The buffer of `funm` where values are hidden; NaN for a wrong map."""
    frozen = backend.frozen(data)
    mirror = backend.adjoint(frozen, structure.packing)
    limit = 2 * ROUNDING[data.dtype.char.lower()] * backend.norm(frozen)
    hermitian = backend.xp.where(
        backend.norm(frozen - mirror) <= limit, (frozen + mirror) / 2, np.nan
    )
    return cast("TracingBackend", backend).funm(
        data, hermitian, structure.packing, lambda w: apply(f, w)
    )


def diagonal_of(t: SymmetricTensor) -> Array | None:
    """The values of a NumPy map, real if possible; None unless diagonal."""
    values = t._diagonal
    if values is None:
        values = t.data[t.structure.packing.diagonal]
        if np.count_nonzero(values) < np.count_nonzero(t.data):
            return None
    limit = ROUNDING[values.dtype.char.lower()] * vector_norm(values)
    is_real = vector_norm(values.imag.copy()) <= limit
    return (values.real if is_real else values).copy()


def funm(
    t: SymmetricTensor, f: Callable[[Array], Any], axes: Axes = None
) -> SymmetricTensor:
    """``V @ f(W) @ adjoint(V)`` for a Hermitian or diagonal map.

    `f` takes an array of eigenvalues, and treats each on its own. They are
    real, unless a diagonal map has complex ones. Under JAX, write `f` with
    ``jax.numpy``; the first and second derivatives are then exact at
    degeneracy too, also in whatever `f` closes over.

    Raises
    ------
    ValueError
        If the map is neither Hermitian nor diagonal, or if `f` is not finite
        on its spectrum. Under a JAX trace, NaN.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> h = tenet.from_dense([[0, 2], [2, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.funm(h, np.sign).to_dense().round(12) + 0
    array([[0., 1.],
           [1., 0.]])
    """
    if not callable(f):
        raise TypeError(f"f must be a function of an array, not {f!r}")
    backend, structure, data = lower(t, axes)
    check_square(structure, "funm")
    square, vectors = in_map_order(structure), None
    if not data.size:
        return wrap(square, data)
    if backend.is_traced(data):
        return wrap(square, traced_funm(backend, square, data, f))
    host = (t if axes is None else wrap(square, data)).to_backend("numpy")
    if (values := diagonal_of(host)) is None:
        _, _, hermitian = lower_hermitian(host, None, True, "funm")
        w, vectors = eigh(wrap(square, hermitian), check=False)
        values = diagonal_of(w)
    found = apply(f, backend.beside(values, data))
    if not backend_of(found).is_traced(found):
        found = backend.beside(np.asarray(found), data)
    middle = frame_of(square).middle if vectors is not None else square
    result = checked(wrap_diagonal(middle, found), "f is NaN or Inf")
    if vectors is not None:
        return vectors @ result @ adjoint(vectors)
    result = result.astype(np.promote_types(result.dtype, data.dtype))
    return descending_from(result, t)
