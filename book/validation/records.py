"""Read the format of tests/reference/tensorkit/FORMAT.md."""

import gzip
import json
import re
from pathlib import Path
from typing import Any

import numpy as np

import tenet
from tenet import FusionTree, GradedSpace, Leg, Side, SymmetricTensor, symmetry

ROOT = Path(__file__).parents[2]
REFERENCE = ROOT / "tests/reference/tensorkit/tensorkit.json.gz"

Record = dict[str, Any]  # an object of the JSON file


def read(path: str | Path = REFERENCE) -> Record:
    """The contents of a JSON file, which may be gzipped."""
    with (gzip.open if str(path).endswith(".gz") else open)(
        path, "rb"
    ) as file:
        return json.load(file)


def factor_named(name: str) -> symmetry.Symmetry:
    """The symmetry that one factor of a recorded name stands for."""
    if name == "trivial":
        return symmetry.Trivial
    if re.fullmatch(r"Z\d+", name) and name != "Z2":
        return symmetry.ZNProvider(int(name[1:]))
    if name not in ("Z2", "U1", "SU2", "fZ2", "Fibonacci", "Ising"):
        raise ValueError(f"unknown symmetry {name!r}")
    return getattr(symmetry, name)


def array_of(record: Record) -> np.ndarray:
    """A recorded array, real or complex."""
    values = np.array(record["re"], float)
    if "im" in record:
        values = values + 1j * np.array(record["im"])
    return values.reshape(record["shape"])


class Reader:
    """Turns the records of one symmetry into tenet's objects."""

    def __init__(self, name: str, backend: str = "numpy") -> None:
        """Read the symmetry `name`, and put its tensors on `backend`."""
        self.factors = [factor_named(part) for part in name.split("x")]
        self.provider, self.backend = self.factors[0], backend
        if len(self.factors) > 1:
            self.provider = symmetry.ProductProvider(self.factors)

    def sector(self, label: list[Any]) -> Any:
        """The sector with this label for each factor."""
        parts = [
            symmetry.SU2Sector(x) if factor == symmetry.SU2 else x
            for factor, x in zip(self.factors, label or [0], strict=True)
        ]
        return self.provider.coerce(parts if len(parts) > 1 else parts[0])

    def space(self, record: Record) -> GradedSpace:
        """A recorded space."""
        sectors = map(self.sector, record["sectors"])
        return GradedSpace.new(
            self.provider, zip(sectors, record["degeneracies"])
        )

    def legs(self, records: list[Record]) -> tuple[Leg, ...]:
        """The recorded legs of a tensor."""
        return tuple(
            Leg(self.space(x), Side(x["side"]), x["dual"]) for x in records
        )

    def dense(self, record: Record, legs: list[Record]) -> np.ndarray:
        """The array, with the sectors along each axis put in our order."""
        array = array_of(record)
        for axis, leg in enumerate(legs):
            owners = [
                c
                for c, m in zip(
                    map(self.sector, leg["sectors"]), leg["degeneracies"]
                )
                for _ in range(m * self.provider.qdim(c))
            ]
            order = sorted(range(len(owners)), key=owners.__getitem__)
            array = array.take(order, axis)
        return array

    def tree(self, record: Record, coupled: list[Any]) -> FusionTree:
        """A recorded fusion tree that ends in `coupled`."""
        return FusionTree(
            tuple(map(self.sector, record["uncoupled"])),
            self.sector(coupled),
            tuple(map(self.sector, record["innerlines"])),
        )

    def blocks(self, record: Record) -> dict[Any, np.ndarray]:
        """A recorded tensor's blocks, by their pairs of trees."""
        return {
            tuple(
                self.tree(x[side], x["coupled"]) for side in ("out", "in")
            ): array_of(x)
            for x in record["subblocks"]
        }

    def tensor(self, record: Record) -> SymmetricTensor:
        """A recorded tensor, from its dense array or else its blocks."""
        legs = self.legs(record["legs"])
        if "dense" in record:
            t = tenet.from_dense(
                self.dense(record["dense"], record["legs"]), legs
            )
        else:
            t = tenet.from_blocks(legs, self.blocks(record))
        return t.to_backend(self.backend)

    def spectrum(
        self, records: list[Record], key: str = "values"
    ) -> dict[Any, np.ndarray]:
        """One field of a list of records, by sector."""
        return {self.sector(x["sector"]): np.array(x[key]) for x in records}
