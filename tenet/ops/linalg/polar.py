# Exported from notebooks/5_decompositions/04_polar.py
"""The polar decomposition."""

from __future__ import annotations

from tenet.arguments import as_choice
from tenet.ops.composition import adjoint
from tenet.ops.linalg.lowering import Axes, frame_of, lower
from tenet.tensor import SymmetricTensor, wrap, wrap_spectrum


def basis_free_svd(
    t: SymmetricTensor, axes: Axes, rtol: float | None = None
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
    """`svd`, for the polar factors or, given `rtol`, for a pseudo-inverse.

    Neither depends on the basis of the bond, so JAX need not follow it.
    """
    backend, structure, data = lower(t, axes)
    left, middle, right, _ = frame_of(structure)
    u, s, vh = backend.basis_free_svd(data, structure.packing, rtol)
    return wrap(left, u), wrap_spectrum(middle, s, data), wrap(right, vh)


def polar(
    t: SymmetricTensor, axes: Axes = None, side: str = "left"
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = W @ P``, or ``P @ W`` for "right".

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`.
    side : {"left", "right"}
        The side on which the isometry stands.

    Returns
    -------
    W : SymmetricTensor
        Always first. Each block has orthonormal columns, or rows if it is
        wide.
    P : SymmetricTensor
        Positive semidefinite, on the domain ("left") or the codomain.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[-2, 0], [0, 3]], [Leg(v, OUT), Leg(v, IN)])
    >>> [factor.data for factor in tenet.linalg.polar(t)]
    [array([-1.,  1.]), array([2., 3.])]
    """
    left = as_choice(side, "side", ("left", "right")) == "left"
    u, s, vh = basis_free_svd(t, axes)
    return u @ vh, adjoint(vh) @ (s @ vh) if left else u @ s @ adjoint(u)
