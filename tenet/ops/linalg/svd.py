# Exported from notebooks/5_decompositions/02_svd.py
"""The singular value decomposition, on a bond that is fixed in advance."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from tenet.arguments import as_choice
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.lowering import Axes, as_bond, frame_of, framed, lower
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor

Seed: TypeAlias = int | np.random.Generator


def is_randomized(method: str) -> bool:
    """Accept the name of a method, and say whether it is the random one."""
    return as_choice(method, "method", ("exact", "randomized")) != "exact"


def svd(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    bond: GradedSpace | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = U @ S @ Vh``, with isometric U and Vh.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        The axes that go to U and to Vh; by default the codomain and domain.
    bond : GradedSpace, optional
        Keep only the largest ``bond.degeneracy(c)`` values in each sector,
        which gives the best approximation of those ranks. To choose a bond
        from the values, see `select_bond` and `svd_truncated`.
    fix_phases : bool
        Make the largest entry in each column of U real and positive.
    method : {"exact", "randomized"}
        "randomized" needs `bond`. It is much faster for keeping few of many,
        with an error within about 1% of the best. It needs the tuned NumPy
        kernels; on others, as under a JAX trace, it is the exact method.
    seed : int or numpy.random.Generator
        For the randomized method.

    Returns
    -------
    U : SymmetricTensor
        The left legs, then the bond (``IN``).
    S : SymmetricTensor
        Real and diagonal, descending within each sector. Under a JAX trace
        it has the type of `t`, with no imaginary part.
    Vh : SymmetricTensor
        The bond (``OUT``), then the right legs.

    Raises
    ------
    ValueError
        For NaN or Inf, or a `bond` that is larger than the full one.
    CapabilityError
        If the partition makes anyons cross.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> u, s, vh = tenet.linalg.svd(t)
    >>> tenet.allclose(u @ s @ vh, t)
    True
    """
    t = lower(t, axes)
    frame, found = frame_of(t.structure, as_bond(bond)), t.blocks.svd()
    if is_randomized(method):
        if bond is None:
            raise ValueError(
                "method='randomized' needs a `bond`; see svd_truncated"
            )
        if ranks := frame.ranks:
            rng = np.random.default_rng(seed)
            found = found.sketch(ranks, lambda _: ranks, rng)
    factors = framed(t, frame, found.factors(frame.ranks))
    u, s, vh = gauged(factors, fix_phases)
    return u, s, vh
