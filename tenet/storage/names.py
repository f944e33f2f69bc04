# Exported from notebooks/8_edges/01_storage.py
"""Symmetries and sectors as JSON, and back."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from tenet.symmetry.abelian import U1, Z2, Trivial, ZNProvider, fZ2
from tenet.symmetry.anyons import Fibonacci, Ising
from tenet.symmetry.product import ProductProvider, ProductSector
from tenet.symmetry.protocol import Sector, Symmetry
from tenet.symmetry.su2 import SU2
from tenet.symmetry.sun import SUNProvider

Record: TypeAlias = Any  # what JSON can hold
SINGLE = {
    "Trivial": Trivial,
    "Z2": Z2,
    "fZ2": fZ2,
    "U1": U1,
    "SU2": SU2,
    "Fibonacci": Fibonacci,
    "Ising": Ising,
}


def write_symmetry(provider: Symmetry, own: dict[str, Symmetry]) -> Record:
    """A record of the symmetry; those that are not built in join `own`."""
    if type(provider) is ProductProvider:
        return ["product", *(write_symmetry(f, own) for f in provider.factors)]
    for name, single in SINGLE.items():
        if provider == single:
            return [name]
    if type(provider) is ZNProvider:
        return ["ZN", provider.n]
    if type(provider) is SUNProvider:
        return ["SUN", provider.n]
    # Python's default repr holds an address, which differs from run to run.
    has_repr = type(provider).__repr__ is not object.__repr__
    name = repr(provider) if has_repr else type(provider).__name__
    if own.setdefault(name, provider) != provider:
        raise ValueError(
            f"two unequal symmetries are both called {name}; make the class "
            "a frozen dataclass, or give it __repr__, __eq__ and __hash__"
        )
    return ["own", name]


def read_symmetry(record: Record, own: Mapping[str, Symmetry]) -> Symmetry:
    """The symmetry of this record, built in or from `own`."""
    match record:
        case ["product", *factors]:
            return ProductProvider(read_symmetry(f, own) for f in factors)
        case [name] if name in SINGLE:
            return SINGLE[name]
        case ["ZN", n]:
            return ZNProvider(n)
        case ["SUN", n]:
            return SUNProvider(n)
        case ["own", name] if name in own:
            return own[name]
        case ["own", name]:
            raise ValueError(
                f"it uses the symmetry {name}, which is not built in; "
                "pass that to load, as in load(path, symmetries=[...])"
            )
    raise ValueError(f"this version of tenet has no symmetry {record[0]!r}")


def _fields_of(sector: Sector) -> list[Sector] | None:
    """The parts of a compound sector."""
    if type(sector) is ProductSector:
        return list(sector.components)
    if dataclasses.is_dataclass(sector):
        fields = dataclasses.fields(sector)
        return [getattr(sector, f.name) for f in fields if f.init]
    return list(sector) if isinstance(sector, tuple) else None


def _write_sector(sector: Sector) -> Record:
    """The record of a sector, which does not say its type."""
    if isinstance(sector, enum.Enum):
        return sector.name
    if (parts := _fields_of(sector)) is not None:
        return [_write_sector(part) for part in parts]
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


def _read_sector(record: Record, specimen: Sector) -> Sector:
    """The sector of this record, with the types that the specimen has."""
    kind = type(specimen)
    if isinstance(specimen, enum.Enum):
        return kind[record]
    if not isinstance(record, list):
        return record
    if isinstance(specimen, Fraction):
        return Fraction(*map(int, record))
    specimens = iter(_fields_of(specimen) or [])
    parts = [_read_sector(part, next(specimens, None)) for part in record]
    if kind is ProductSector:
        return ProductSector(parts)
    if dataclasses.is_dataclass(specimen):
        names = [f.name for f in dataclasses.fields(specimen) if f.init]
        return kind(**dict(zip(names, parts, strict=True)))
    return kind(*parts) if hasattr(specimen, "_fields") else tuple(parts)


def read_sectors(provider: Symmetry, records: list[Record]) -> list[Sector]:
    """The symmetry's sectors that have these records."""
    return [provider.coerce(_read_sector(x, provider.unit)) for x in records]


def write_sectors(provider: Symmetry, sectors: Iterable[Sector]) -> Record:
    """Records that are sure to be read back as the same sectors."""
    sectors = list(sectors)
    records = [_write_sector(sector) for sector in sectors]
    with contextlib.suppress(TypeError, ValueError, LookupError):
        if read_sectors(provider, records) == sectors:
            return records
    raise TypeError(
        f"the sectors {sectors} could not be loaded again; each must be "
        f"built like the unit {provider.unit!r}, and pass `coerce`"
    )
