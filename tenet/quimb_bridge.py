# Exported from notebooks/8_edges/02_quimb_bridge.py
"""Conversion to and from quimb's dense tensors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from tenet.arguments import as_flag
from tenet.errors import CapabilityError
from tenet.extras import require
from tenet.ops.convert import from_dense, to_dense
from tenet.structure.expansion import dense_shape
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import Leg
from tenet.symmetry.protocol import twist_of
from tenet.tensor import SymmetricTensor, check_tensor


def _check_crossings(structure: Structure, ignore_signs: bool) -> None:
    """Raise unless the legs can be permuted like the axes of an array."""
    dense_shape(structure)  # refuses anyons, whatever the flag says
    if as_flag(ignore_signs, "ignore_signs"):
        return
    provider, abelian = structure.provider, structure.provider.abelian
    advice = "Pass ignore_signs=True if you account for that yourself"
    if not provider.symmetric:
        raise CapabilityError(
            f"for {provider!r} it matters how legs cross, which a dense "
            f"quimb tensor forgets. {advice}"
        )
    for axis, leg in enumerate(structure.legs):
        for c in leg.space.labels.sectors:
            odd = provider.is_odd(c)
            if odd or (not abelian and twist_of(provider, c).real < 0):
                raise CapabilityError(
                    f"axis {axis} holds the fermion {provider.describe(c)}, "
                    "and quimb transposes and contracts dense tensors "
                    f"without fermionic signs. {advice}"
                )


def _as_names(inds: Iterable[str], rank: int) -> tuple[str, ...]:
    """Accept one distinct name for each axis."""
    if isinstance(inds, Set) or not hasattr(inds, "__iter__"):
        raise TypeError(f"expected a sequence of index names, not {inds!r}")
    names = tuple(inds)
    if len(names) != rank:
        raise ValueError(f"{rank} legs need {rank} index names, not {names}")
    if len(set(names)) < rank:
        raise ValueError(f"an index name is repeated in {names}")
    return names


def to_quimb(
    t: SymmetricTensor,
    inds: Sequence[str],
    tags: str | Sequence[str] | None = None,
    *,
    ignore_signs: bool = False,
) -> Any:
    """The dense form of `t`, as a ``quimb.tensor.Tensor``.

    Parameters
    ----------
    t : SymmetricTensor
        Its backend and dtype carry over.
    inds : sequence of str
        A distinct name for each axis. As in quimb, "ab" means "a", "b".
    tags : str or sequence of str, optional
    ignore_signs : bool
        Convert fermions too. quimb will treat them as bosons.

    Raises
    ------
    CapabilityError
        For anyons, and for fermions unless `ignore_signs` is set.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> tenet.to_quimb(one, ["ket", "bra"]).ind_size("ket")
    3
    """
    quimb = require("quimb.tensor", "tenet.to_quimb")
    check_tensor(t)
    names = _as_names(inds, t.ndim)
    _check_crossings(t.structure, ignore_signs)
    # No `left_inds`: quimb would take them as a promise of an isometry.
    return quimb.Tensor(to_dense(t), inds=names, tags=tags)


def from_quimb(
    tensor: Any,
    legs: Structure | Sequence[Leg] | Mapping[str, Leg],
    rtol: float | None = None,
    *,
    ignore_signs: bool = False,
) -> SymmetricTensor:
    """The symmetric tensor whose dense form a quimb tensor holds.

    Parameters
    ----------
    tensor : quimb.tensor.Tensor
    legs : sequence of Leg, or mapping from index name to Leg
        A sequence follows ``tensor.inds``. A mapping names every index, and
        the result has its axes in the mapping's order.
    rtol : float, optional
        As for `from_dense`.
    ignore_signs : bool
        Convert fermions too. No sign is added for any reordering.

    Raises
    ------
    ValueError
        If the legs do not fit the indices, or the array is not symmetric.
    CapabilityError
        For anyons, and for fermions unless `ignore_signs` is set.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> turned = tenet.to_quimb(one, "ab").transpose("b", "a")
    >>> tenet.from_quimb(turned, dict(zip("ab", one.legs))) == one
    True
    """
    quimb = require("quimb.tensor", "tenet.from_quimb")
    if not isinstance(tensor, quimb.Tensor):
        raise TypeError(
            f"expected a quimb Tensor, not {type(tensor).__name__}; contract "
            "a network first, and use tenet.from_dense for an array"
        )
    names = _as_names(tensor.inds, tensor.ndim)
    if isinstance(legs, Mapping):
        if set(legs) != set(names):
            raise ValueError(
                f"the tensor has the indices {names}, but legs are given "
                f"for {tuple(legs)}"
            )
        tensor, legs = tensor.transpose(*legs), list(legs.values())
    structure = as_structure(legs)
    _check_crossings(structure, ignore_signs)
    if (shape := dense_shape(structure)) != tuple(tensor.shape):
        raise ValueError(
            f"the indices {tensor.inds} have sizes {tensor.shape}, but the "
            f"legs have dimensions {shape}"
        )
    return from_dense(tensor.data, structure, rtol)
