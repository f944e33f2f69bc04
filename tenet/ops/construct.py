# Exported from notebooks/4_tensors/04_tensor.py
"""Tensors from matrices and blocks, and back."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenet.arguments import as_dtype
from tenet.backends.registry import (
    as_array,
    backend_of,
    common_backend,
    dtype_of,
    enable_imported,
)
from tenet.blocks.packing import Array, Indices
from tenet.blocks.storage import Blocks, Diagonal
from tenet.cache import lazy
from tenet.structure.layout import Structure, as_structure, boxes_of
from tenet.structure.legs import OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector
from tenet.tensor import Legs, SymmetricTensor, check_tensor, wrap

Trees: TypeAlias = tuple[FusionTree, FusionTree]


class Labelled(dict[Any, Array]):
    """A tensor's parts, which can also be found by plain labels."""

    def __init__(
        self, structure: Structure, items: Iterable[tuple[Hashable, Array]]
    ) -> None:
        """Hold the parts of a tensor of this structure."""
        super().__init__(items)
        self.structure = structure
        enable_imported()  # a library that traces must learn this is a dict

    def key_of(self, label: object) -> Hashable:
        """The coupled sector that a label stands for."""
        return cast("Hashable", self.structure.provider.coerce(label))

    def __missing__(self, label: object) -> Array:
        """Look the label up by the key that it stands for."""
        if label not in self:
            raise KeyError(label)
        return self[self.key_of(label)]

    def __contains__(self, label: object) -> bool:
        """Whether the label stands for a key."""
        try:
            return super().__contains__(self.key_of(label))
        except (TypeError, ValueError):  # not a label at all
            return False

    def get(self, label: object, default: object = None) -> Array:
        """The part with this label, if there is one."""
        return self[label] if label in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as a plain dict."""
        return dict, (dict(self),)


def to_matrices(t: SymmetricTensor) -> dict[Sector, Array]:
    """The matrix of each coupled sector, as a read-only view.

    Look one up by its sector, or by any label that `from_matrices` takes.

    Examples
    --------
    >>> one = tenet.identity([Leg(GradedSpace.new(U1, {5: 1}), OUT)])
    >>> tenet.to_matrices(one)
    {U1Sector(charge=5): array([[1.]])}
    >>> tenet.to_matrices(one)[5]
    array([[1.]])
    """
    check_tensor(t)
    matrices = t.blocks.backend.split(t.data, t.structure.packing)
    return Labelled(t.structure, zip(t.structure.labels.sectors, matrices))


def _assemble(
    what: str,
    shapes: Mapping[Any, tuple[int, ...]],
    given: Sequence[tuple[Hashable, ArrayLike]],
) -> Array:
    """Given arrays end to end, in the order of `shapes`; zeros elsewhere."""
    arrays: dict[Hashable, Array] = {}
    for key, values in given:
        if key not in shapes:
            raise ValueError(f"these legs have no {what} {key}")
        if key in arrays:
            raise ValueError(f"the {what} {key} is given twice")
        arrays[key] = array = as_array(values)
        if array.shape != shapes[key]:
            raise ValueError(
                f"the {what} {key} has shape {shapes[key]}, not {array.shape}"
            )
    backend = common_backend(*arrays.values())
    beside = next(filter(backend.owns, arrays.values()), None)
    dtype = np.result_type(*set(map(dtype_of, arrays.values())) or [float])
    parts = [arrays[k] if k in arrays else np.zeros(shapes[k]) for k in shapes]
    flats = []
    for part in parts or [np.empty(0)]:
        part = backend.astype(backend.asarray(part, beside), dtype)
        flats.append(backend.xp.reshape(part, (-1,)))
    return backend.xp.concat(flats)


def _items_of(mapping: object, keys: str) -> Iterable[tuple[Any, ArrayLike]]:
    """The items of what must be a dict from `keys` to arrays."""
    if not isinstance(mapping, Mapping):
        kind = type(mapping).__name__
        raise TypeError(f"expected a dict from {keys} to arrays, not a {kind}")
    return mapping.items()


def from_matrices(
    structure: Legs, matrices: Mapping[Any, ArrayLike]
) -> SymmetricTensor:
    """A tensor from copies of its coupled-sector matrices.

    Sectors that are not given are zero.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> tenet.from_matrices([Leg(v, OUT), Leg(v, IN)], {1: [[7]]}).to_dense()
    array([[0., 0.],
           [0., 7.]])
    """
    structure = as_structure(structure)
    shapes = dict(zip(structure.labels.sectors, structure.packing.shapes))
    coerce = structure.provider.coerce
    given = [(coerce(c), m) for c, m in _items_of(matrices, "sectors")]
    flat = _assemble("coupled sector", shapes, given)
    return wrap(structure, Blocks(structure.packing, flat))


Spaces: TypeAlias = Iterable[Leg | GradedSpace] | Leg | GradedSpace


def on_side(legs: Any, side: Side) -> list[Leg]:
    """Legs with the spaces and duals of the given `Spaces`."""
    several = hasattr(legs, "__iter__") and not isinstance(legs, Leg)
    return [
        Leg(x.space, side, x.dual) if isinstance(x, Leg) else Leg(x, side)
        for x in (legs if several else [legs])
    ]


def identity(legs: Spaces, dtype: DTypeLike = float) -> SymmetricTensor:
    """The identity map, with the legs as ``OUT`` and then as ``IN``.

    Each leg keeps its space and its `dual`; a bare space is not dual.

    Examples
    --------
    >>> tenet.identity(GradedSpace.new(SU2, {SU2Sector(1): 1})).to_dense()
    array([[1., 0.],
           [0., 1.]])
    """
    outs = on_side(legs, OUT)
    structure = as_structure(outs + [leg.mirrored() for leg in outs])
    ones = np.ones(sum(structure.rows.totals), as_dtype(dtype))
    return wrap(structure, Diagonal(structure.packing, ones))


def _block_positions(structure: Structure) -> dict[Trees, Indices]:
    """For each pair of trees, where its block's entries are stored."""
    rows, cols = structure.rows.forest.trees, structure.cols.forest.trees
    pairs = structure.pairs
    order = np.argsort(structure.out_axes + structure.in_axes)
    views = boxes_of(structure).views(np.arange(structure.packing.size))
    return {
        (rows[f], cols[g]): view.transpose(order)
        for f, g, view in zip(pairs.row.tolist(), pairs.col.tolist(), views)
    }


def _block_finder(
    structure: Structure, places: Iterable[Trees]
) -> Callable[[object], Hashable]:
    """The function from any name of a block to its pair of trees."""
    order = np.argsort(structure.out_axes + structure.in_axes)
    labels = [leg.space.labels.sectors for leg in structure.legs]
    named: dict[Hashable, list[Hashable]] = {}
    for trees, choices in zip(places, structure.pairs.choices[:, order]):
        sectors = tuple(leg[i] for leg, i in zip(labels, choices.tolist()))
        named.setdefault(sectors, []).append(trees)

    def trees_of(key: object) -> Hashable:
        """The pair of trees; or the key itself, if it names no block."""
        if not isinstance(key, tuple) or not key:
            raise TypeError(f"a block is named by a tuple, not by {key!r}")
        if isinstance(key[0], FusionTree):
            return tuple(x._replace(vertices=x[3] * any(x[3])) for x in key)
        sectors = tuple(map(structure.provider.coerce, key))
        first, *others = named.get(sectors, [key])
        if others:
            raise ValueError(
                f"{1 + len(others)} blocks have the sectors {key}; name one "
                "by its pair of fusion trees, as `to_blocks` does"
            )
        return first

    return trees_of


class LabelledBlocks(Labelled):
    """The blocks of a tensor."""

    @lazy
    def finder(self) -> Callable[[object], Hashable]:
        """`_block_finder`, made at the first look-up that needs it."""
        return _block_finder(self.structure, _block_positions(self.structure))

    def key_of(self, label: object) -> Hashable:
        """The pair of trees that a label stands for."""
        return self.finder(label)


def to_blocks(t: SymmetricTensor) -> dict[Trees, Array]:
    """Copies of the blocks, by ``(out tree, in tree)``.

    A block has one axis per leg, over the copies of that leg's sector.
    Look one up by any key that `from_blocks` takes.
    """
    check_tensor(t)
    data, places = t.data, _block_positions(t.structure)
    take = t.blocks.backend.take
    items = [(trees, take(data, where)) for trees, where in places.items()]
    return LabelledBlocks(t.structure, items)


def from_blocks(
    legs: Legs, blocks: Mapping[Any, ArrayLike]
) -> SymmetricTensor:
    """A tensor from copies of its blocks; those not given are zero.

    A key is a pair of `FusionTree`, as from `to_blocks`. It may instead be
    one sector of each leg's space, if only one block has those.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> legs = [Leg(v, OUT), Leg(v, OUT), Leg(v, IN)]
    >>> tenet.from_blocks(legs, {(0, 1, 1): [[[3]]]}).to_dense()[0, 1, 1]
    np.float64(3.0)
    """
    structure = as_structure(legs)
    places = _block_positions(structure)
    trees_of = _block_finder(structure, places)
    given = [(trees_of(key), x) for key, x in _items_of(blocks, "trees")]
    shapes = {trees: where.shape for trees, where in places.items()}
    where = np.concatenate([np.empty(0, int), *places.values()], axis=None)
    flat = _assemble("block", shapes, given)
    flat = backend_of(flat).take(flat, where.argsort())
    return wrap(structure, Blocks(structure.packing, flat))
