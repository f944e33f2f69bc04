# Exported from notebooks/5_decompositions/05_eigh.py
"""The eigendecomposition of a Hermitian map."""

from __future__ import annotations

import numpy as np

from tenet.arguments import as_flag
from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array
from tenet.dense.magnitude import vector_norm
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.lowering import Axes, as_bond, frame_of, lower
from tenet.structure.layout import Structure, check_square
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, wrap, wrap_spectrum

# The anti-Hermitian share of the norm that is put down to rounding.
ROUNDING = {"d": 1e-7, "f": 1e-3}


def lower_hermitian(
    t: SymmetricTensor, axes: Axes, check: bool, name: str
) -> tuple[Backend, Structure, Array]:
    """Like `lower`, but with the Hermitian part of a square map."""
    check = as_flag(check, "check")
    backend, structure, data = lower(t, axes)
    check_square(structure, name)
    mirror = backend.adjoint(data, structure.packing)
    if backend.name == "numpy" and (mirror == data).all():
        return backend, structure, data
    skew = 0.5 * data - 0.5 * mirror
    if check and not backend.is_traced(skew):
        error, size = (vector_norm(np.asarray(x)) for x in (skew, data))
        if error > ROUNDING[data.dtype.char.lower()] * size:
            raise ValueError(
                f"{name} needs a Hermitian map, but the anti-Hermitian part "
                f"is {error / size:.2g} of the norm; use `eig` for a general "
                "map, or take the Hermitian part, as eigh(check=False) does"
            )
    return backend, structure, 0.5 * data + 0.5 * mirror


def eigh(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    bond: GradedSpace | None = None,
    check: bool = True,
    fix_phases: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = V @ W @ adjoint(V)`` for a Hermitian map.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`. Both sides must have the same spaces and duals.
    bond : GradedSpace, optional
        Keep the ``bond.degeneracy(c)`` eigenvalues of largest magnitude in
        each sector, largest first, with their signs.
    check : bool
        Refuse a map that is not Hermitian. Unchecked, or under a JAX trace,
        its Hermitian part is diagonalised.
    fix_phases : bool
        Make the largest entry of each eigenvector real and positive.

    Returns
    -------
    W : SymmetricTensor
        Real and diagonal; without `bond`, ascending in each sector. Under a
        JAX trace it has the type of `t`, with no imaginary part.
    V : SymmetricTensor
        The left legs, then the bond (``IN``).

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> h = tenet.from_dense([[0, 1], [1, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eigh(h)[0].to_dense().diagonal()
    array([-1.,  1.])
    """
    backend, structure, data = lower_hermitian(t, axes, check, "eigh")
    frame = frame_of(structure, as_bond(bond))
    w, v = backend.eigh(data, structure.packing, frame.ranks)
    factors = wrap(frame.left, v), wrap_spectrum(frame.middle, w, data)
    return gauged(factors, fix_phases)[::-1]
