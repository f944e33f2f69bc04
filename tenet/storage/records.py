# Exported from notebooks/8_edges/01_storage.py
"""Nested Python values as JSON records and arrays, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenet import limits
from tenet.backends.protocol import Backend
from tenet.backends.registry import owner_of
from tenet.blocks.packing import Array, Matrix
from tenet.blocks.storage import Blocks, Diagonal
from tenet.storage.archive import Archive, require
from tenet.storage.blocks import find_trees, rearrange, tree_table
from tenet.storage.names import (
    Record,
    read_sectors,
    read_symmetry,
    write_sectors,
    write_symmetry,
)
from tenet.structure.layout import Fused, structure_of
from tenet.structure.legs import Leg, Side
from tenet.structure.spaces import GradedSpace, SectorList
from tenet.symmetry.protocol import Sector, Symmetry
from tenet.tensor import SymmetricTensor, wrap

DEEPEST = 100


class _Writer:
    """The arrays, spaces and sides that a header refers to."""

    def __init__(self, own: dict[str, Symmetry]) -> None:
        """Start empty; symmetries that are not built in will join `own`."""
        self.own = own
        self.arrays: dict[str, Matrix] = {}
        self.spaces: dict[GradedSpace, int] = {}
        self.sides: dict[object, Record] = {}

    def array(self, values: Matrix) -> str:
        """The name under which the array will be stored."""
        name = str(len(self.arrays))
        self.arrays[name] = values
        return name

    def space(self, space: GradedSpace) -> int:
        """The position of the space in the header."""
        return self.spaces.setdefault(space, len(self.spaces))

    def leg(self, leg: Leg) -> Record:
        """The leg's space, its side, and whether it is dual."""
        return [self.space(leg.space), leg.side.value, leg.dual]

    def side(self, side: Fused, labels: SectorList) -> Record:
        """The lines and the table of trees of a codomain or domain."""
        if (key := (side.forest.legs, labels)) not in self.sides:
            lines, table = tree_table(side, labels)
            self.sides[key] = {
                "lines": write_sectors(labels.provider, lines),
                "trees": self.array(table),
            }
        return self.sides[key]


def _on_host(backend: Backend, array: Array) -> Matrix:
    """The array on NumPy, unless it is traced."""
    if backend.is_traced(array):
        raise TypeError("cannot save inside jax.jit, grad or vmap")
    return backend.to_host(array)


def _write_tensor(writer: _Writer, t: SymmetricTensor) -> Record:
    """The record of a tensor."""
    rows, cols, labels = t.structure.rows, t.structure.cols, t.structure.labels
    diagonal = isinstance(t.blocks, Diagonal) and rows.factors == cols.factors
    blocks = t.blocks if diagonal else t.blocks.full()
    return {
        "symmetry": write_symmetry(t.provider, writer.own),
        "legs": [writer.leg(leg) for leg in t.legs],
        "sides": [writer.side(rows, labels), writer.side(cols, labels)],
        "data": writer.array(_on_host(blocks.backend, blocks.array)),
        "diagonal": diagonal,
    }


def _write(writer: _Writer, x: Any, keys: tuple[object, ...] = ()) -> Record:
    """The record of the value `x`, to which these keys lead."""
    if len(keys) > DEEPEST:
        raise ValueError(
            f"cannot save what is nested over {DEEPEST} deep, or "
            "contains itself"
        )
    if x is None or type(x) in (bool, int, str, np.str_):
        return x
    if type(x) in (float, complex):
        return [type(x).__name__, repr(x)]
    if isinstance(x, SymmetricTensor):
        return ["tensor", _write_tensor(writer, x)]
    if isinstance(x, Leg):
        return ["leg", *writer.leg(x)]
    if isinstance(x, GradedSpace):
        return ["space", writer.space(x)]
    if isinstance(x, Symmetry):
        return ["symmetry", write_symmetry(x, writer.own)]
    if isinstance(x, list | tuple):
        items = [_write(writer, y, (*keys, i)) for i, y in enumerate(x)]
        return ["list" if isinstance(x, list) else "tuple", *items]
    if isinstance(x, Mapping):
        items = [
            [_write(writer, part, (*keys, key)) for part in (key, y)]
            for key, y in x.items()
        ]
        return ["dict", *items]
    if isinstance(x, np.generic) and x.dtype.kind in "biufc":
        return ["scalar", writer.array(np.asarray(x))]
    is_subclass = isinstance(x, np.ndarray) and type(x) is not np.ndarray
    if not is_subclass and (backend := owner_of(x)):
        array = _on_host(backend, x)
        if array.dtype.kind in "biufc":
            return ["array", writer.array(array)]
    place = "".join(f"[{key!r}]" for key in keys)
    raise TypeError(
        f"cannot save the {type(x).__name__} at obj{place}: only tensors, "
        "spaces, legs, symmetries, numbers, strings, numeric arrays, "
        "and dicts, lists and tuples of them"
    )


def encode(
    obj: object, own: dict[str, Symmetry]
) -> tuple[Record, dict[str, Matrix]]:
    """A header and its arrays; symmetries that are not built in join `own`."""
    writer = _Writer(own)
    content = _write(writer, obj)
    spaces = [
        {
            "symmetry": write_symmetry(v.provider, own),
            "sectors": write_sectors(v.provider, v.labels.sectors),
            "degeneracies": list(map(int, v.degeneracies)),
        }
        for v in writer.spaces
    ]
    return {"spaces": spaces, "content": content}, writer.arrays


def _check_fusable(legs: tuple[Leg, ...]) -> None:
    """Refuse legs whose sectors are too large to fuse."""
    for side in Side:
        qdims = [x.space.labels.qdims.tolist() for x in legs if x.side is side]
        sizes = sorted(max(each, default=0) for each in qdims)
        outcomes = min(math.prod(sizes[-3:-1]), 2**53)
        limits.check_limit(outcomes, "MAX_IRREP_DIM", "outcomes of fusion")


class Reader:
    """The spaces, arrays and symmetries that a header refers to."""

    def __init__(
        self,
        spaces: list[Record],
        arrays: Archive | dict[str, Matrix],
        own: Mapping[str, Symmetry],
    ) -> None:
        """Build the spaces, and note the file's order of their sectors."""
        self.arrays, self.own = arrays, own
        self.sectors: dict[int, list[Sector]] = {}
        self.spaces: dict[int, GradedSpace] = {}
        for i, record in enumerate(spaces):
            provider = read_symmetry(record["symmetry"], own)
            self.sectors[i] = read_sectors(provider, record["sectors"])
            table = zip(self.sectors[i], record["degeneracies"], strict=True)
            self.spaces[i] = GradedSpace.new(provider, list(table))

    def leg(self, space: int, side: str, dual: bool) -> Leg:
        """The leg that has this record."""
        return Leg(self.spaces[space], Side(side), dual)


def _read_tensor(reader: Reader, record: Record) -> SymmetricTensor:
    """The tensor that has this record."""
    provider = read_symmetry(record["symmetry"], reader.own)
    legs = tuple(reader.leg(*leg) for leg in record["legs"])
    limits.check_limit(len(legs), "MAX_LEGS", "legs")
    _check_fusable(legs)
    structure = structure_of(provider, legs)
    rows, cols = structure.rows, structure.cols
    sides = (rows, structure.out_axes), (cols, structure.in_axes)
    found = []
    for (side, axes), saved in zip(sides, record["sides"], strict=True):
        sectors = [reader.sectors[record["legs"][axis][0]] for axis in axes]
        lines = read_sectors(provider, saved["lines"])
        table = reader.arrays[saved["trees"]]
        found.append(find_trees(side, structure.labels, sectors, lines, table))
    data, size = reader.arrays[record["data"]], structure.packing.size
    if diagonal := record["diagonal"]:
        same_trees = np.array_equal(found[0], found[1])
        square = rows.factors == cols.factors
        require(square and same_trees, "a diagonal is oblong")
        size = sum(rows.totals)
    require(data.dtype.char in "fdFD", f"a tensor of type {data.dtype}")
    require(
        data.shape == (size,),
        f"a tensor of {size} entries has data of shape {data.shape}",
    )
    data = rearrange(structure, found, data, diagonal)
    kind = Diagonal if diagonal else Blocks
    return wrap(structure, kind(structure.packing, data))


def decode(reader: Reader, record: Record) -> Any:
    """The value that has this record."""
    match record:
        case None | bool() | int() | str():
            return record
        case ["list", *items]:
            return [decode(reader, item) for item in items]
        case ["tuple", *items]:
            return tuple(decode(reader, item) for item in items)
        case ["dict", *items]:
            return {decode(reader, key): decode(reader, x) for key, x in items}
        case ["float", str(number)]:
            return float(number)
        case ["complex", str(number)]:
            return complex(number)
        case ["array", name]:
            return reader.arrays[name]
        case ["scalar", name]:
            return reader.arrays[name][()]
        case ["symmetry", symmetry]:
            return read_symmetry(symmetry, reader.own)
        case ["space", space]:
            return reader.spaces[space]
        case ["leg", space, side, dual]:
            return reader.leg(space, side, dual)
        case ["tensor", tensor]:
            return _read_tensor(reader, tensor)
    raise ValueError(f"the file is damaged: a record {record!r:.60}")
