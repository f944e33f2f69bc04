# Exported from notebooks/5_decompositions/04_polar.py
"""The polar decomposition."""

from __future__ import annotations

from tenet.arguments import as_choice
from tenet.ops.composition import adjoint
from tenet.ops.linalg.lowering import Axes, frame_of, framed, lower
from tenet.tensor import SymmetricTensor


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
    t = lower(t, axes)
    buffers = t.blocks.svd().basis_free_factors(None)
    u, s, vh = framed(t, frame_of(t.structure), buffers)
    return u @ vh, adjoint(vh) @ (s @ vh) if left else u @ s @ adjoint(u)
