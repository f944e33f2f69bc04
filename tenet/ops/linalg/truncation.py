# Exported from notebooks/5_decompositions/08_truncation.py
"""Decompositions whose bond is chosen from the values."""

from __future__ import annotations

import numpy as np

from tenet.backends.protocol import Factorization, Ranks
from tenet.dense.magnitude import vector_norm
from tenet.errors import StructureChangingError
from tenet.ops.linalg.eigh import lower_hermitian
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.keep_rule import Request, as_request
from tenet.ops.linalg.lowering import (
    Axes,
    frame_with,
    framed,
    full_ranks,
    is_traced,
    lower,
)
from tenet.ops.linalg.selection import BondSelection, select
from tenet.ops.linalg.svd import Seed, is_randomized
from tenet.structure.spaces import space_on
from tenet.tensor import SymmetricTensor


def _decide(
    t: SymmetricTensor, found: Factorization, request: Request
) -> tuple[BondSelection, Ranks]:
    """Apply the keep rule to the values of a factorization of `t`."""
    values, labels, unseen = found.values(), t.structure.labels, 0.0
    if found.residuals:  # what a sketch has missed counts as discarded
        unseen = float(vector_norm(np.sqrt(labels.qdims) * found.residuals))
    space = space_on(labels, list(map(len, values)))
    return select(space, abs(np.concatenate(values)), request, unseen)


def _truncate(
    t: SymmetricTensor, found: Factorization, request: Request, fix: bool
) -> tuple[list[SymmetricTensor], BondSelection]:
    """The factors of `t` that survive, their phases fixed if asked."""
    selection, ranks = _decide(t, found, request)
    first, values, *others = found.factors(ranks)
    buffers = first, values * selection.scale, *others
    frame = frame_with(t.structure, selection.bond)
    return gauged(framed(t, frame, buffers), fix), selection


def _check_concrete(t: SymmetricTensor, name: str, exact: str) -> None:
    """Raise unless the values of `t` can be seen."""
    if is_traced(t):
        raise StructureChangingError(
            f"{name} chooses the bond from the tensor's values, so it cannot "
            "run under jax.jit, grad or vmap. Decide outside, apply inside:\n"
            "    bond = linalg.select_bond(t0, axes, max_bond=...).bond\n"
            f"    linalg.{exact}(t, axes, bond=bond)"
        )


def _factorize(
    name: str, t: SymmetricTensor, request: Request, method: str, seed: Seed
) -> Factorization:
    """The SVD of a lowered tensor, or a sketch that serves the request."""
    _check_concrete(t, name, "svd")
    found, sizes = t.blocks.svd(), full_ranks(t.structure)
    by_weight = request.cutoff is None or "sum2" in request.cutoff_mode
    if not (is_randomized(method) and sizes and by_weight):
        return found
    # A first guess at the share that is kept. Sketches grow if it is too low.
    share, most = 0.05, float(t.structure.labels.qdims @ sizes)
    if request.max_bond is not None:
        share = min(request.max_bond, 0.2 * most) / most
    guess, rng = [share * size for size in sizes], np.random.default_rng(seed)
    return found.sketch(guess, lambda x: _decide(t, x, request)[1], rng)


def svd_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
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
    min_bond : int, optional
        Keep at least this dense dimension, whatever the cutoff says.
    degeneracy_tol : float, optional
        Do not cut between values that agree to this relative tolerance, if
        that can be avoided within the bounds.
    fix_phases, method, seed
        As in `svd`. With a `cutoff`, "randomized" saves time only in the
        modes "sum2" and "rsum2".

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
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("svd_truncated", t, request, method, seed)
    (u, s, vh), _ = _truncate(t, found, request, fix_phases)
    return u, s, vh


def select_bond(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    method: str = "exact",
    seed: Seed = 0,
) -> BondSelection:
    """The decision that `svd_truncated` makes, for the same arguments.

    ``svd(t, axes, bond=selection.bond)`` applies it, also under JAX.
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("select_bond", t, request, method, seed)
    return _decide(t, found, request)[0]


def svd_with_selection(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
    method: str = "exact",
    seed: Seed = 0,
) -> tuple[SymmetricTensor, SymmetricTensor, SymmetricTensor, BondSelection]:
    """``U, S, Vh, selection`` from one factorization.

    It takes the arguments of `svd_truncated`.
    """
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower(t, axes)
    found = _factorize("svd_with_selection", t, request, method, seed)
    (u, s, vh), selection = _truncate(t, found, request, fix_phases)
    return u, s, vh, selection


def eigh_truncated(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
    fix_phases: bool = False,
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
    request = as_request(
        max_bond, cutoff, cutoff_mode, renorm, min_bond, degeneracy_tol
    )
    t = lower_hermitian(t, axes, check, "eigh_truncated")
    _check_concrete(t, "eigh_truncated", "eigh")
    (v, w), _ = _truncate(t, t.blocks.eigh(), request, fix_phases)
    return w, v
