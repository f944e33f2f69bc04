# Exported from notebooks/8_edges/01_storage.py
"""Nested Python values as JSON records and arrays, and back."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tenet import limits
from tenet.blocks.packing import Matrix
from tenet.blocks.storage import Blocks, Diagonal
from tenet.storage.archive import Archive, require
from tenet.storage.blocks import find_trees, rearrange, tree_table
from tenet.storage.names import (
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


class Writer:
    """Turns values into records, collecting their spaces and arrays."""

    def __init__(self) -> None:
        self.arrays: dict[str, Matrix] = {}
        self.spaces: dict[GradedSpace, int] = {}
        self.sides: dict[Any, dict[str, Any]] = {}
        self.own: dict[str, Symmetry] = {}

    def array(self, values: Matrix) -> str:
        self.arrays[name := str(len(self.arrays))] = values
        return name

    def space(self, space: GradedSpace) -> int:
        return self.spaces.setdefault(space, len(self.spaces))

    def leg(self, leg: Leg) -> list[Any]:
        return [self.space(leg.space), leg.side.value, leg.dual]

    def side(self, side: Fused, labels: SectorList) -> dict[str, Any]:
        if (key := (side.forest.legs, labels)) not in self.sides:
            lines, table = tree_table(side, labels)
            self.sides[key] = {
                "lines": write_sectors(labels.provider, lines),
                "trees": self.array(table),
            }
        return self.sides[key]

    def tensor(self, t: SymmetricTensor) -> dict[str, Any]:
        blocks, backend = t.blocks, t.blocks.backend
        if backend.is_traced(blocks.array):
            raise TypeError("cannot save inside jax.jit, grad or vmap")
        sides = t.structure.rows, t.structure.cols
        square = sides[0].factors == sides[1].factors
        diagonal = square and isinstance(blocks, Diagonal)
        return {
            "symmetry": write_symmetry(t.provider, self.own),
            "legs": [self.leg(leg) for leg in t.legs],
            "sides": [self.side(side, t.structure.labels) for side in sides],
            "data": self.array(
                backend.to_host(blocks.array if diagonal else t.data)
            ),
            "diagonal": diagonal,
        }

    def value(self, x: Any, trail: tuple[Any, ...] = ()) -> Any:
        """The record of `x`, which the keys in `trail` lead to."""
        if len(trail) > DEEPEST:
            raise ValueError(
                f"cannot save what is nested over {DEEPEST} deep, or "
                "contains itself"
            )
        if x is None or type(x) in (bool, int, str):
            return x
        if type(x) in (float, complex):
            return [type(x).__name__, repr(x)]
        if isinstance(x, SymmetricTensor):
            return ["tensor", self.tensor(x)]
        if isinstance(x, Leg):
            return ["leg", *self.leg(x)]
        if isinstance(x, GradedSpace):
            return ["space", self.space(x)]
        if isinstance(x, Symmetry):
            return ["symmetry", write_symmetry(x, self.own)]
        if isinstance(x, list | tuple):
            items = [self.value(y, (*trail, i)) for i, y in enumerate(x)]
            return ["list" if isinstance(x, list) else "tuple", *items]
        if isinstance(x, Mapping):
            items = [
                [self.value(part, (*trail, key)) for part in (key, y)]
                for key, y in x.items()
            ]
            return ["dict", *items]
        if isinstance(x, np.str_):
            return str(x)
        plain = type(x) is np.ndarray or type(x).__module__.startswith("jax")
        if plain or isinstance(x, np.generic):
            array = np.asarray(x)
            if array.dtype.kind in "biufc":
                return ["array" if plain else "scalar", self.array(array)]
        raise TypeError(
            f"cannot save the {type(x).__name__} at "
            f"obj{''.join(f'[{key!r}]' for key in trail)}: only tensors, "
            "spaces, legs, symmetries, numbers, strings, numeric arrays, "
            "and dicts, lists and tuples of them"
        )

    def header(self, x: Any) -> dict[str, Any]:
        content = self.value(x)
        spaces = [
            {
                "symmetry": write_symmetry(v.provider, self.own),
                "sectors": write_sectors(v.provider, v.labels.sectors),
                "degeneracies": list(map(int, v.degeneracies)),
            }
            for v in self.spaces
        ]
        return {"spaces": spaces, "content": content}


def check_fusable(legs: tuple[Leg, ...]) -> None:
    """Refuse legs whose sectors are too large to fuse."""
    for side in Side:
        qdims = [x.space.labels.qdims.tolist() for x in legs if x.side is side]
        sizes = sorted(max(each, default=0) for each in qdims)
        outcomes = min(math.prod(sizes[-3:-1]), 2**53)
        limits.check_limit(outcomes, "MAX_IRREP_DIM", "outcomes of fusion")


class Reader:
    """The inverse of `Writer`."""

    def __init__(
        self,
        arrays: Archive | dict[str, Matrix],
        spaces: list[Any],
        own: Mapping[str, Symmetry],
    ) -> None:
        self.arrays, self.own = arrays, own
        self.sectors: dict[int, list[Sector]] = {}
        self.spaces: dict[int, GradedSpace] = {}
        for i, record in enumerate(spaces):
            provider = read_symmetry(record["symmetry"], own)
            self.sectors[i] = read_sectors(provider, record["sectors"])
            table = zip(self.sectors[i], record["degeneracies"], strict=True)
            self.spaces[i] = GradedSpace.new(provider, list(table))

    def leg(self, space: int, side: str, dual: bool) -> Leg:
        return Leg(self.spaces[space], Side(side), dual)

    def tensor(self, record: dict[str, Any]) -> SymmetricTensor:
        provider = read_symmetry(record["symmetry"], self.own)
        legs = tuple(self.leg(*leg) for leg in record["legs"])
        limits.check_limit(len(legs), "MAX_LEGS", "legs")
        check_fusable(legs)
        structure = structure_of(provider, legs)
        sides = structure.rows, structure.cols
        found = [
            find_trees(
                side,
                structure.labels,
                [self.sectors[record["legs"][axis][0]] for axis in axes],
                read_sectors(provider, saved["lines"]),
                self.arrays[saved["trees"]],
            )
            for side, axes, saved in zip(
                sides,
                (structure.out_axes, structure.in_axes),
                record["sides"],
                strict=True,
            )
        ]
        data, size = self.arrays[record["data"]], structure.packing.size
        if diagonal := record["diagonal"]:
            square = sides[0].factors == sides[1].factors
            alike = np.array_equal(found[0], found[1])
            require(square and alike, "a diagonal is oblong")
            size = sum(structure.rows.totals)
        require(data.dtype.char in "fdFD", f"a tensor of type {data.dtype}")
        require(
            data.shape == (size,),
            f"a tensor of {size} entries has data of shape {data.shape}",
        )
        data = rearrange(structure, found, data, diagonal)
        kind = Diagonal if diagonal else Blocks
        return wrap(structure, kind(structure.packing, data))

    def value(self, record: Any) -> Any:
        match record:
            case None | bool() | int() | str():
                return record
            case ["list", *items]:
                return [self.value(item) for item in items]
            case ["tuple", *items]:
                return tuple(self.value(item) for item in items)
            case ["dict", *items]:
                return {self.value(key): self.value(x) for key, x in items}
            case ["float", str(number)]:
                return float(number)
            case ["complex", str(number)]:
                return complex(number)
            case ["array", name]:
                return self.arrays[name]
            case ["scalar", name]:
                return self.arrays[name][()]
            case ["symmetry", symmetry]:
                return read_symmetry(symmetry, self.own)
            case ["space", space]:
                return self.spaces[space]
            case ["leg", space, side, dual]:
                return self.leg(space, side, dual)
            case ["tensor", tensor]:
                return self.tensor(tensor)
        raise ValueError(f"the file is damaged: a record {record!r:.60}")
