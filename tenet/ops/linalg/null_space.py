# Exported from notebooks/5_decompositions/03_qr.py
"""The orthogonal complements of a map's two sides."""

from __future__ import annotations

from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array, Packing
from tenet.blocks.storage import Blocks
from tenet.cache import cached
from tenet.ops.linalg.lowering import Axes, frame_with, lower
from tenet.structure.layout import Structure
from tenet.structure.spaces import space_on
from tenet.tensor import SymmetricTensor, wrap


def _left_block(backend: Backend, a: Array) -> list[Array]:
    """The columns that complete Q."""
    rows, cols = a.shape
    if rows <= cols:
        return [a[:, :0]]
    return [backend.qr_of(a, complete=True)[0][:, cols:]]


def _right_block(backend: Backend, a: Array) -> list[Array]:
    """The rows that complete the Q of an LQ."""
    return [_left_block(backend, a.T)[0].T]


@cached(most=256)
def _null_layout(
    structure: Structure, left: bool
) -> tuple[Structure, Packing]:
    """The structure of N, and the map's packing over all of N's sectors."""
    labels = (structure.rows if left else structure.cols).coupled
    packing = structure.packing_over(labels)
    excess = [max(0, m - n if left else n - m) for m, n in packing.shapes]
    if not any(excess):
        name, other = ("left", "right") if left else ("right", "left")
        raise ValueError(
            f"the shapes guarantee no {name} null space: the (rows, cols) of "
            f"the sectors are {dict(zip(labels.sectors, packing.shapes))}. "
            f"Did you mean {other}_null? The null vectors of a rank-deficient "
            "block are those of the zero values in `svd`"
        )
    frame = frame_with(structure, space_on(labels, excess))
    return frame.left if left else frame.right, packing


def _null_space(t: SymmetricTensor, left: bool) -> SymmetricTensor:
    """The N on one side of a lowered tensor."""
    structure, packing = _null_layout(t.structure, left)
    kernel = _left_block if left else _right_block
    (flat,) = t.blocks.backend.blockwise(kernel, (t.data,), (packing,))
    return wrap(structure, Blocks(structure.packing, flat))


def left_null(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """An isometry N with ``adjoint(N) @ repartition(t, *axes) = 0``.

    Its legs are the left legs and a bond with degeneracy ``rows - cols``
    wherever that is positive. So this is the null space that the *shapes*
    guarantee; a rank-deficient block has a larger one.

    Raises
    ------
    ValueError
        If no sector has more rows than columns.

    Examples
    --------
    >>> v, w = GradedSpace.new(U1, {0: 2, 1: 3}), GradedSpace.new(U1, {0: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(w, IN)], seed=0)
    >>> tenet.linalg.left_null(t).legs[-1].space
    GradedSpace(U1, {0: 1, 1: 3})
    """
    return _null_space(lower(t, axes), left=True)


def right_null(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The mirror of `left_null`: ``repartition(t, *axes) @ adjoint(N) = 0``.

    N has orthonormal rows. Its legs are the bond and the right legs.
    """
    return _null_space(lower(t, axes), left=False)
