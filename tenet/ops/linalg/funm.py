# Exported from notebooks/5_decompositions/11_funm.py
"""A user's function of a spectrum."""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.registry import as_array, backend_of, dtype_of
from tenet.blocks.packing import Array, Matrix
from tenet.blocks.storage import Blocks, as_diagonal
from tenet.dense.magnitude import vector_norm
from tenet.ops.composition import adjoint
from tenet.ops.linalg.eigh import ROUNDING, eigh, lower_hermitian
from tenet.ops.linalg.lowering import Axes, checked, is_traced, lower
from tenet.structure.layout import check_square, in_map_order
from tenet.tensor import SymmetricTensor, wrap


def _apply(f: Callable[[Array], Array], values: Array) -> Array:
    """``f(values)``, in the same precision."""
    found = as_array(f(values))
    if found.shape != values.shape:
        raise ValueError(
            f"f must return one number for each value, but it took the shape "
            f"{values.shape} to {found.shape}"
        )
    precision = dtype_of(values).char.lower()
    code = precision.upper() if dtype_of(found).kind == "c" else precision
    return backend_of(found).astype(found, np.dtype(code))


def _traced_funm(blocks: Blocks, f: Callable[[Array], Array]) -> Blocks:
    """`funm` where the values are hidden; NaN for a wrong map."""
    backend, flat = blocks.backend, blocks.array
    constant = blocks.with_array(backend.stop_gradient(flat))
    part, rest = constant.hermitian_part()
    limit = ROUNDING[dtype_of(flat).char.lower()] * constant.norm()
    hermitian = backend.xp.where(rest <= limit, part.array, np.nan)
    f = functools.partial(_apply, f)
    found = backend.traced_funm(flat, hermitian, blocks.packing, f)
    return blocks.with_array(found)


def _diagonal_of(blocks: Blocks) -> Matrix | None:
    """The diagonals, real if possible; None if there are other entries."""
    to_host = blocks.backend.to_host
    values = to_host(blocks.diagonal())
    if np.count_nonzero(values) < np.count_nonzero(to_host(blocks.array)):
        return None
    limit = ROUNDING[values.dtype.char.lower()] * vector_norm(values)
    is_real = vector_norm(values.imag.copy()) <= limit
    return (values.real if is_real else values).copy()


def funm(
    t: SymmetricTensor, f: Callable[[Array], Array], axes: Axes = None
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
    t = lower(t, axes)
    check_square(t.structure, "funm")
    w, vectors = wrap(in_map_order(t.structure), t.blocks), None
    if not t.blocks.array.size:
        return w
    if is_traced(t):
        return wrap(w.structure, _traced_funm(t.blocks, f))
    if (values := _diagonal_of(t.blocks)) is None:
        w, vectors = eigh(lower_hermitian(t, None, True, "funm"), check=False)
        values = _diagonal_of(w.blocks)
    found, note = _apply(f, t.blocks.beside(values)), w.blocks.of_complex_map
    if not backend_of(found).is_traced(found):
        found = t.blocks.beside(backend_of(found).to_host(found))
    result = wrap(w.structure, as_diagonal(w.structure.packing, found, note))
    checked(result, "f is NaN or Inf", LinAlgError)
    if vectors is not None:
        return vectors @ result @ adjoint(vectors)
    return result.astype(np.promote_types(result.dtype, t.dtype))
