# Exported from notebooks/5_decompositions/05_eigh.py
"""The eigendecomposition of a Hermitian map."""

from __future__ import annotations

from tenet.arguments import as_flag
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.lowering import (
    Axes,
    as_bond,
    frame_of,
    framed,
    is_traced,
    lower,
)
from tenet.structure.layout import check_square
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, wrap

# The anti-Hermitian share of the norm that is put down to rounding.
ROUNDING = {"d": 1e-7, "f": 1e-3}


def lower_hermitian(
    t: SymmetricTensor, axes: Axes, check: bool, name: str
) -> SymmetricTensor:
    """Like `lower`, but the Hermitian part of a square map."""
    check, t = as_flag(check, "check"), lower(t, axes)
    check_square(t.structure, name)
    part, rest = t.blocks.hermitian_part()
    if part.array is t.blocks.array:
        return t
    if check and not is_traced(t) and (error := float(rest)):
        share = error / float(t.blocks.norm())
        if share > ROUNDING[t.dtype.char.lower()]:
            raise ValueError(
                f"{name} needs a Hermitian map, but the anti-Hermitian part "
                f"is {share:.2g} of the norm; use `eig` for a general "
                "map, or take the Hermitian part, as eigh(check=False) does"
            )
    return wrap(t.structure, part)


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
    t = lower_hermitian(t, axes, check, "eigh")
    frame = frame_of(t.structure, as_bond(bond))
    factors = framed(t, frame, t.blocks.eigh().factors(frame.ranks))
    v, w = gauged(factors, fix_phases)
    return w, v
