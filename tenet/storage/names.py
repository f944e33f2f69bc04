# Exported from notebooks/8_edges/01_storage.py
"""Symmetries and sectors as JSON, and back."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any

import numpy as np

from tenet.symmetry.abelian import U1, Z2, Trivial, ZNProvider, fZ2
from tenet.symmetry.anyons import Fibonacci, Ising
from tenet.symmetry.product import ProductProvider, ProductSector
from tenet.symmetry.protocol import Sector, Symmetry
from tenet.symmetry.su2 import SU2
from tenet.symmetry.sun import SUNProvider

SINGLE = {
    "Trivial": Trivial,
    "Z2": Z2,
    "fZ2": fZ2,
    "U1": U1,
    "SU2": SU2,
    "Fibonacci": Fibonacci,
    "Ising": Ising,
}
FAMILIES: dict[str, Any] = {"ZN": ZNProvider, "SUN": SUNProvider}


def own_name(provider: Symmetry) -> str:
    """The repr, unless that is Python's default, which holds an address."""
    kind: Any = type(provider)
    default = kind.__repr__ is object.__repr__
    return str(kind.__name__) if default else repr(provider)


def write_symmetry(provider: Any, own: dict[str, Symmetry]) -> list[Any]:
    """A record of the symmetry; those that are not built in join `own`."""
    if type(provider) is ProductProvider:
        return ["product", *(write_symmetry(f, own) for f in provider.factors)]
    for name, single in SINGLE.items():
        if provider == single:
            return [name]
    for name, family in FAMILIES.items():
        if type(provider) is family:
            return [name, provider.n]
    if own.setdefault(name := own_name(provider), provider) != provider:
        raise ValueError(
            f"two unequal symmetries are both called {name}; make the class "
            "a frozen dataclass, or give it __repr__, __eq__ and __hash__"
        )
    return ["own", name]


def read_symmetry(record: list[Any], own: Mapping[str, Symmetry]) -> Any:
    kind, *details = record
    if kind == "product":
        return ProductProvider(read_symmetry(f, own) for f in details)
    if kind in SINGLE:
        return SINGLE[kind]
    if kind in FAMILIES:
        return FAMILIES[kind](*details)
    if kind != "own":
        raise ValueError(f"this version of tenet has no symmetry {kind!r}")
    if details[0] not in own:
        raise ValueError(
            f"it uses the symmetry {details[0]}, which is not built in; "
            "pass that to load, as in load(path, symmetries=[...])"
        )
    return own[details[0]]


def fields_of(sector: Sector) -> list[Any] | None:
    """The parts of a compound sector."""
    if type(sector) is ProductSector:
        return list(sector.components)
    if dataclasses.is_dataclass(sector):
        fields = dataclasses.fields(sector)
        return [getattr(sector, f.name) for f in fields if f.init]
    return list(sector) if isinstance(sector, tuple) else None


def write_sector(sector: Sector) -> Any:
    if isinstance(sector, enum.Enum):
        return sector.name
    if (parts := fields_of(sector)) is not None:
        return [write_sector(part) for part in parts]
    if isinstance(sector, Fraction):
        return [sector.numerator, sector.denominator]
    if isinstance(sector, np.generic):
        return sector.item()
    if sector is None or isinstance(sector, int | float | str):
        return sector
    raise TypeError(
        f"cannot save the sector {sector!r}; build sectors from numbers, "
        "strings, tuples, enums and dataclasses"
    )


def read_sector(record: Any, like: Sector) -> Sector:
    """The sector of this record, with the types that `like` has."""
    kind: Any = type(like)
    if isinstance(like, enum.Enum):
        return kind[record]
    if not isinstance(record, list):
        return record
    if isinstance(like, Fraction):
        return Fraction(*map(int, record))
    models = fields_of(like) or []
    parts = [
        read_sector(part, models[i] if i < len(models) else None)
        for i, part in enumerate(record)
    ]
    if kind is ProductSector:
        return ProductSector(parts)
    if dataclasses.is_dataclass(like):
        names = [f.name for f in dataclasses.fields(like) if f.init]
        return kind(**dict(zip(names, parts, strict=True)))
    return kind(*parts) if hasattr(like, "_fields") else tuple(parts)


def read_sectors(provider: Symmetry, records: Iterable[Any]) -> list[Sector]:
    unit = provider.unit
    return [provider.coerce(read_sector(record, unit)) for record in records]


def write_sectors(provider: Symmetry, sectors: Iterable[Sector]) -> list[Any]:
    """Records that are sure to be read back as the same sectors."""
    sectors = list(sectors)
    records = [write_sector(sector) for sector in sectors]
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if read_sectors(provider, records) == sectors:
            return records
    raise TypeError(
        f"the sectors {sectors} could not be loaded again; each must be "
        f"built like the unit {provider.unit!r}, and pass `coerce`"
    )
