# Exported from notebooks/5_decompositions/08_truncation.py
"""Decompositions whose bond is chosen from the values."""

from __future__ import annotations

from typing import TypeVar, cast

import numpy as np

from tenet.dense.backend import backend_of
from tenet.dense.numpy_backend import (
    eigh_blocks,
    join_eigh,
    join_svd,
    svd_blocks,
)
from tenet.dense.packing import Matrix
from tenet.errors import StructureChangingError
from tenet.ops.linalg.hermitian import lower_hermitian
from tenet.ops.linalg.keep_rule import Request, as_request
from tenet.ops.linalg.lowering import Axes, around, full_ranks, lower
from tenet.ops.linalg.selection import BondSelection, select
from tenet.structure.layout import Structure
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor, wrap, wrap_diagonal


def on_host(
    t: SymmetricTensor, name: str, exact: str = "svd"
) -> SymmetricTensor:
    """The tensor on NumPy, where shapes may depend on values."""
    check_tensor(t)
    backend = backend_of(data := t.buffer)
    if backend.is_traced(data):
        raise StructureChangingError(
            f"{name} chooses the bond from the tensor's values, so it cannot "
            "run under jax.jit, grad or vmap. Decide outside, apply inside:\n"
            "    bond = linalg.select_bond(t0, axes, max_bond=...).bond\n"
            f"    linalg.{exact}(t, axes, bond=bond)"
        )
    return t if backend.name == "numpy" else t.to_backend("numpy")


Factors = TypeVar("Factors", bound=tuple[SymmetricTensor, ...])


def like(t: SymmetricTensor, factors: Factors) -> Factors:
    """The factors, back on the backend of `t`."""
    if (name := t.backend) == "numpy":
        return factors
    return cast("Factors", tuple(x.to_backend(name) for x in factors))


def decide(
    structure: Structure, values: list[Matrix], request: Request
) -> tuple[BondSelection, tuple[int, ...]]:
    space = GradedSpace(structure.labels, full_ranks(structure))
    return select(space, abs(np.concatenate(values)), request)


def select_bond(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
) -> BondSelection:
    """The decision that `svd_truncated` makes, for the same arguments.

    ``svd(t, axes, bond=selection.bond)`` applies it, also under JAX.
    """
    request = as_request(max_bond, cutoff, cutoff_mode, renorm)
    _, structure, data = lower(on_host(t, "select_bond"), axes)
    factors = svd_blocks(data, structure.packing)
    return decide(structure, [s for _, s, _ in factors], request)[0]


def svd_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor]:
    """``U, S, Vh`` as from `svd`, keeping the largest values of all sectors.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
    max_bond : int, optional
        A bound on the *dense* dimension of the bond. Multiplets stay whole,
        so it may be undershot by less than the largest qdim.
    cutoff : float, optional
        At least one of `max_bond` and `cutoff` is needed.
    cutoff_mode : {"abs", "rel", "sum2", "rsum2", "sum1", "rsum1"}
        "abs" keeps values above `cutoff`, and "rel" above that share of the
        largest. "sum2" drops the longest tail whose qdim-weighted squares
        sum to less than `cutoff`, and "rsum2" to less than that share of
        the total; "sum1" and "rsum1" do so without squaring.
    renorm : bool
        Scale S so that the norm is that of `t`.

    Raises
    ------
    ValueError
        If nothing would be kept.
    StructureChangingError
        Under a JAX trace; see `select_bond`.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[3, 0], [0, 4]], [Leg(v, OUT), Leg(v, IN)])
    >>> u, s, vh = tenet.linalg.svd_truncated(t, max_bond=1, renorm=True)
    >>> s.legs[0].space, s.data
    (GradedSpace(U1, {1: 1}), array([5.]))
    """
    request = as_request(max_bond, cutoff, cutoff_mode, renorm)
    _, structure, data = lower(on_host(t, "svd_truncated"), axes)
    factors = svd_blocks(data, structure.packing)
    selection, ranks = decide(structure, [s for _, s, _ in factors], request)
    left, middle, right, _ = around(structure, selection.bond, ranks)
    u, s, vh = join_svd(factors, ranks)
    s = s * selection.scale if renorm else s
    result = wrap(left, u), wrap_diagonal(middle, s), wrap(right, vh)
    return like(t, result)


def eigh_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    check: bool = True,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``W, V`` as from `eigh`, keeping the eigenvalues of largest magnitude.

    The bounds are those of `svd_truncated`, applied to ``abs(w)``. W keeps
    the signs, and descends in magnitude within each sector.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> h = tenet.from_dense([[3, 0], [0, -4]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eigh_truncated(h, max_bond=1)[0].data
    array([-4.])
    """
    name = "eigh_truncated"
    request = as_request(max_bond, cutoff, cutoff_mode, renorm, "eigh")
    _, structure, data = lower_hermitian(
        on_host(t, name, "eigh"), axes, check, name
    )
    factors = eigh_blocks(data, structure.packing)
    selection, ranks = decide(structure, [w for w, _ in factors], request)
    frame = around(structure, selection.bond, ranks)
    w, v = join_eigh(factors, ranks)
    w = w * selection.scale if renorm else w
    return like(t, (wrap_diagonal(frame.middle, w), wrap(frame.left, v)))
