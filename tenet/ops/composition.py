# Exported from notebooks/4_tensors/05_arithmetic.py
"""Tensors as maps: the adjoint, and composition."""

from __future__ import annotations

from tenet.backends.protocol import backend_of
from tenet.blocks.packing import (
    Packing,
    scale_columns,
    scale_rows,
)
from tenet.cache import cached
from tenet.structure.layout import (
    Structure,
    in_map_order,
    positions,
    structure_of,
)
from tenet.structure.spaces import SectorList, sector_list
from tenet.tensor import (
    SymmetricTensor,
    check_tensor,
    derived,
    descending_from,
    stored,
    wrap_diagonal,
)


@cached()
def mirrored(structure: Structure) -> Structure:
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
    if t._diagonal is not None:
        return descending_from(wrap_diagonal(structure, t._diagonal.conj()), t)
    data = t.data
    return derived(
        structure, backend_of(data).adjoint(data, t.structure.packing), t
    )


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
    result.structure = in_map_order(result.structure)  # nobody has seen it yet
    return result


@cached()
def union(*lists: SectorList) -> SectorList:
    longest = max(lists, key=lambda labels: len(labels.sectors))
    if not any(-1 in positions(labels, longest) for labels in lists):
        return longest
    sectors = sorted({c for labels in lists for c in labels.sectors})
    return sector_list(lists[0].provider, tuple(sectors))


def common_packings(*structures: Structure) -> tuple[Packing, ...]:
    """Packings of several buffers over one list of sectors."""
    labels = union(*[s.labels for s in structures])
    return tuple(
        [
            s.packing if s.labels is labels else s.packing_over(labels)
            for s in structures
        ]
    )


@cached()
def composition(
    a: Structure, b: Structure
) -> tuple[Structure, tuple[Packing, ...]]:
    if a.cols.factors != b.rows.factors:
        raise ValueError(
            f"`@` joins the domain {a.domain} to the codomain {b.codomain}, "
            "but their spaces or duals differ"
        )
    result = structure_of(a.provider, a.codomain + b.domain)
    return result, common_packings(a, b, result)


def compose(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a @ b``: the map `b`, and then the map `a`.

    The domain of `a` must match the codomain of `b`, leg by leg. The result
    has the codomain of `a` followed by the domain of `b`.
    """
    check_tensor(a, b)
    structure, packings = composition(a.structure, b.structure)
    left, right = a._diagonal, b._diagonal
    if left is not None and right is not None:
        return descending_from(wrap_diagonal(structure, left * right), a, b)
    backend = backend_of(stored(a), stored(b))
    if backend.name == "jax" or (left is None and right is None):
        return derived(
            structure, backend.matmul(a.data, b.data, packings), a, b
        )
    if left is None:
        return derived(
            structure, scale_columns(a.data, packings[0], right), a, b
        )
    return derived(structure, scale_rows(b.data, packings[1], left), a, b)
