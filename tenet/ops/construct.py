# Exported from notebooks/4_tensors/04_tensor.py
"""Tensors from matrices and blocks, and back."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenet.arguments import as_dtype
from tenet.backends.protocol import backend_of
from tenet.blocks.packing import Array, Matrix
from tenet.cache import lazy
from tenet.structure.layout import Structure, as_structure, boxes_of
from tenet.structure.legs import OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector
from tenet.tensor import (
    SymmetricTensor,
    as_array,
    check_tensor,
    enable_jax,
    wrap,
    wrap_diagonal,
)


class Labelled(dict[Any, Array]):
    """A tensor's parts, which can also be found by plain labels."""

    def __init__(self, structure: Structure, items: Any) -> None:
        super().__init__(items)
        self.structure = structure
        if "jax" in sys.modules:  # which must be told that this is a dict
            enable_jax()

    def key_of(self, label: Any) -> Any:
        """The coupled sector that a label stands for."""
        return self.structure.provider.coerce(label)

    def __missing__(self, label: Any) -> Array:
        if label not in self:
            raise KeyError(label)
        return self[self.key_of(label)]

    def __contains__(self, label: Any) -> bool:
        try:
            return super().__contains__(self.key_of(label))
        except (TypeError, ValueError):  # not a label at all
            return False

    def get(self, label: Any, default: Any = None) -> Any:
        return self[label] if label in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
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
    structure = t.structure
    backend_of(t.data)  # refuses a batch
    items = zip(structure.labels.sectors, structure.packing.split(t.data))
    return Labelled(structure, items)


def assemble(
    what: str, shapes: Mapping[Any, tuple[int, ...]], given: Sequence[Any]
) -> Array:
    """Given arrays end to end, in the order of `shapes`; zeros elsewhere."""
    arrays: dict[Any, Array] = {}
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
    flats = {key: array.ravel() for key, array in arrays.items()}
    xp = backend_of(*flats.values()).xp
    dtype = np.result_type(*{a.dtype for a in flats.values()} or [float])
    return xp.concatenate(
        [np.empty(0, dtype)]
        + [
            flats[key] if key in flats else np.zeros(shape, dtype).ravel()
            for key, shape in shapes.items()
        ]
    )


def items_of(mapping: Any, keys: str) -> Any:
    if not isinstance(mapping, Mapping):
        kind = type(mapping).__name__
        raise TypeError(f"expected a dict from {keys} to arrays, not a {kind}")
    return mapping.items()


def from_matrices(
    structure: Structure | Iterable[Leg], matrices: Mapping[Any, ArrayLike]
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
    given = [(coerce(c), m) for c, m in items_of(matrices, "sectors")]
    return wrap(structure, assemble("coupled sector", shapes, given))


def on_side(legs: Any, side: Side) -> list[Leg]:
    """Legs with the spaces and duals of the given legs, or bare spaces."""
    several = hasattr(legs, "__iter__") and not isinstance(legs, Leg)
    return [
        Leg(x.space, side, x.dual) if isinstance(x, Leg) else Leg(x, side)
        for x in (legs if several else [legs])
    ]


def identity(
    legs: Iterable[Leg | GradedSpace] | Leg | GradedSpace,
    dtype: DTypeLike = float,
) -> SymmetricTensor:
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
    return wrap_diagonal(structure, ones)


def block_positions(structure: Structure) -> dict[Any, Matrix]:
    """For each pair of trees, where its block's entries are stored."""
    rows, cols = structure.rows.forest.trees, structure.cols.forest.trees
    pairs, order = (
        structure.pairs,
        np.argsort(structure.out_axes + structure.in_axes),
    )
    views = boxes_of(structure).views(np.arange(structure.packing.size))
    return {
        (rows[f], cols[g]): view.transpose(order)
        for f, g, view in zip(pairs.row.tolist(), pairs.col.tolist(), views)
    }


def block_finder(
    structure: Structure, places: Mapping[Any, Matrix]
) -> Callable[[Any], Any]:
    """The function from any name of a block to its pair of trees."""
    order = np.argsort(structure.out_axes + structure.in_axes)
    labels = [leg.space.labels.sectors for leg in structure.legs]
    named: dict[Any, list[Any]] = {}
    for trees, choices in zip(
        places, structure.pairs.choices[:, order].tolist()
    ):
        sectors = tuple(leg[i] for leg, i in zip(labels, choices))
        named.setdefault(sectors, []).append(trees)

    def trees_of(key: Any) -> Any:
        if not isinstance(key, tuple) or not key:
            raise TypeError(f"a block is named by a tuple, not by {key!r}")
        if isinstance(key[0], FusionTree):
            return tuple(
                tree._replace(vertices=tree[3] * any(tree[3])) for tree in key
            )
        first, *others = named.get(
            tuple(map(structure.provider.coerce, key)), [key]
        )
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
    def finder(self) -> Callable[[Any], Any]:
        """`block_finder`, made at the first look-up that needs it."""
        return block_finder(self.structure, block_positions(self.structure))

    def key_of(self, label: Any) -> Any:
        """The pair of trees that a label stands for."""
        return self.finder(label)


def to_blocks(
    t: SymmetricTensor,
) -> dict[tuple[FusionTree, FusionTree], Array]:
    """Copies of the blocks, by ``(out tree, in tree)``.

    A block has one axis per leg, over the copies of that leg's sector.
    Look one up by any key that `from_blocks` takes.
    """
    check_tensor(t)
    data, places = t.data, block_positions(t.structure)
    backend_of(data)  # refuses a batch
    items = [(trees, data[where]) for trees, where in places.items()]
    return LabelledBlocks(t.structure, items)


def from_blocks(
    legs: Structure | Iterable[Leg], blocks: Mapping[Any, ArrayLike]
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
    places = block_positions(structure)
    trees_of = block_finder(structure, places)
    given = [(trees_of(key), x) for key, x in items_of(blocks, "trees")]
    shapes = {trees: where.shape for trees, where in places.items()}
    where = np.concatenate([np.empty(0, int), *places.values()], axis=None)
    return wrap(structure, assemble("block", shapes, given)[where.argsort()])
