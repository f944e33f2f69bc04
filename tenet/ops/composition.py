# Exported from notebooks/4_tensors/05_arithmetic.py
"""Tensors as maps: the adjoint, and composition."""

from __future__ import annotations

from tenet.blocks.packing import Packing
from tenet.blocks.storage import Product
from tenet.cache import cached
from tenet.structure.layout import (
    Structure,
    in_map_order,
    positions,
    structure_of,
)
from tenet.structure.spaces import SectorList, sector_list
from tenet.tensor import SymmetricTensor, check_tensor, wrap


@cached()
def mirrored(structure: Structure) -> Structure:
    """The structure of the adjoint."""
    legs = tuple(leg.mirrored() for leg in structure.legs)
    return structure_of(structure.provider, legs)


def adjoint(t: SymmetricTensor) -> SymmetricTensor:
    """The Hermitian adjoint: every side flips, and the axes keep their order.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> [leg.side for leg in tenet.adjoint(tenet.identity(v)).legs]
    [IN, OUT]
    """
    check_tensor(t)
    structure = mirrored(t.structure)
    return wrap(structure, t.blocks.adjoint(structure.packing))


def dagger(t: SymmetricTensor) -> SymmetricTensor:
    """The adjoint with its codomain first, as in ``t + dagger(t)``.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> t = tenet.from_dense([[1, 2], [0, 3]], [Leg(v, OUT), Leg(v, IN)])
    >>> (t + tenet.dagger(t)).to_dense()
    array([[2., 2.],
           [2., 6.]])
    """
    result = adjoint(t)
    return wrap(in_map_order(result.structure), result.blocks)


@cached()
def _union(*lists: SectorList) -> SectorList:
    """The sectors that are in any of the lists."""
    longest = max(lists, key=lambda labels: len(labels.sectors))
    if not any(-1 in positions(labels, longest) for labels in lists):
        return longest
    sectors = sorted({c for labels in lists for c in labels.sectors})
    return sector_list(lists[0].provider, tuple(sectors))


def common_packings(*structures: Structure) -> tuple[Packing, ...]:
    """Packings of several buffers over one list of sectors."""
    labels = _union(*[s.labels for s in structures])
    return tuple([s.packing_over(labels) for s in structures])


@cached()
def _composition(a: Structure, b: Structure) -> tuple[Structure, Product]:
    """The structure of ``a @ b``, and where the matrices lie."""
    if a.cols.factors != b.rows.factors:
        raise ValueError(
            f"`@` joins the domain {a.domain} to the codomain {b.codomain}, "
            "but their spaces or duals differ"
        )
    result = structure_of(a.provider, a.codomain + b.domain)
    return result, Product(result.packing, common_packings(a, b, result))


def compose(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a @ b``: the map `b`, and then the map `a`.

    The domain of `a` must match the codomain of `b`, leg by leg. The result
    has the codomain of `a` followed by the domain of `b`.
    """
    check_tensor(a, b)
    structure, layout = _composition(a.structure, b.structure)
    return wrap(structure, a.blocks.times(b.blocks, layout))
