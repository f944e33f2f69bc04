# %% [markdown]
# # Saving and loading
#
# A ground state that took a week should outlive the program that found it.
# Why not pickle it? Because a pickle is a program: loading one runs whatever
# its author chose, and it stops working when a class is renamed. Nor is it
# enough to write out the buffer, whose order is a private matter that a
# later version may change. We ask three things of a file.
#
# 1. It is all there or not at all, whenever the job is killed.
# 2. It explains itself: it names the fusion trees of every block.
# 3. It is only data. Whatever it holds, loading it either works or says
#    quickly what is wrong.
#
# ## All or nothing
#
# Overwriting a checkpoint in place destroys the old one before the new one
# exists. So we write a temporary file beside it, and rename that. Renaming
# would also replace a device or a read-only file, so we look first.

# %% tags=["export", "hide-input"] module="tenet.storage.archive"
"""Write a file atomically, and read the arrays of an untrusted .npz."""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import errno
import json
import math
import os
import stat
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from typing import Any, BinaryIO, TypeAlias

import numpy as np

from tenet import limits
from tenet.backends.protocol import Backend
from tenet.backends.registry import owner_of
from tenet.blocks.packing import Array, Indices, Matrix, ragged
from tenet.blocks.storage import Blocks, Diagonal
from tenet.structure.layout import Fused, Structure, positions, structure_of
from tenet.structure.legs import Leg, Side
from tenet.structure.spaces import GradedSpace, SectorList
from tenet.symmetry.abelian import U1, Z2, Trivial, ZNProvider, fZ2
from tenet.symmetry.anyons import Fibonacci, Ising
from tenet.symmetry.product import ProductProvider, ProductSector
from tenet.symmetry.protocol import Sector, Symmetry
from tenet.symmetry.su2 import SU2
from tenet.symmetry.sun import SUNProvider
from tenet.tensor import SymmetricTensor, wrap


# %% tags=["export"]
def _replaceable(path: str) -> os.stat_result | None:
    """The status of the file at `path`, if any; raise if it must stay."""
    if not os.path.basename(path) or os.path.isdir(path):
        raise IsADirectoryError(errno.EISDIR, "expected a file name", path)
    try:
        old = os.stat(path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", path)
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only", path)
    return old


# %% [markdown]
# We wait until the temporary file has reached the disk. Renaming is atomic,
# but it makes a *new* file, so we take care to follow a symbolic link and to
# keep the permissions.


# %% tags=["export"]
@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is complete."""
    old, target = _replaceable(path), os.path.realpath(path)
    folder = os.path.dirname(target)
    temporary = os.path.join(folder, f".tenet-{os.urandom(8).hex()}.tmp")

    def create(name: str, flags: int) -> int:
        """Open the temporary file; an error names its folder."""
        try:
            return os.open(name, flags, 0o600 if old else 0o666)
        except OSError as error:
            raise OSError(error.errno, error.strerror, folder) from None

    try:
        with open(temporary, "xb", opener=create) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            # Not every user or file system may set these.
            for owner in (-1, old.st_gid), (old.st_uid, -1):
                with contextlib.suppress(OSError, AttributeError):
                    os.chown(temporary, *owner)
            with contextlib.suppress(OSError):
                os.chmod(temporary, stat.S_IMODE(old.st_mode))
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.remove(temporary)
        raise
    with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
        entry = os.open(folder, os.O_RDONLY)  # the new name must last too
        stack.callback(os.close, entry)
        os.fsync(entry)


# %%
import tempfile
from pathlib import Path

scratch = tempfile.TemporaryDirectory()
path = Path(scratch.name, "state.npz")
path.write_text("a week of work")
with contextlib.suppress(KeyboardInterrupt), replacing(str(path)) as file:
    file.write(b"half of anoth")
    raise KeyboardInterrupt
assert path.read_text() == "a week of work"
assert os.listdir(scratch.name) == ["state.npz"]

# %% [markdown]
# ## The container
#
# The file is NumPy's `.npz`: a zip archive of arrays, each with a checksum.
# `numpy.savez` writes it without compression or time stamps. If we also fix
# the order of the bytes and of the entries, equal data make equal files.


# %% tags=["export"]
def write_arrays(file: BinaryIO, arrays: Mapping[str, Matrix]) -> None:
    """Write a .npz archive, little-endian and row by row."""
    portable: dict[str, Array] = {
        name: np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        for name, array in arrays.items()
    }
    np.savez(file, **portable)


def require(condition: bool, otherwise: str) -> None:
    """Refuse the file unless the condition holds."""
    if not condition:
        raise ValueError(f"the file is damaged: {otherwise}")


# %% [markdown]
# NumPy's reader believes the shape that an array declares, and allocates that
# much. So we compare first, and only then let it read. Since nothing is
# compressed, all that we read must fit in the size of the file.


# %% tags=["export"]
class Archive:
    """The arrays of a file, each read on request and at most once."""

    def __init__(self, file: BinaryIO) -> None:
        """Read the table of contents."""
        self.unread = os.fstat(file.fileno()).st_size
        if file.read(2) != b"PK":
            raise ValueError("it is not a .npz file written by tenet.save")
        self.zip = zipfile.ZipFile(file)
        self.arrays: dict[str, Matrix] = {}

    def __getitem__(self, name: str) -> Matrix:
        """The array of that name, in this machine's byte order."""
        if name not in self.arrays:
            entry = self.zip.getinfo(f"{name}.npy")
            self._check(entry)
            with self.zip.open(entry) as member:
                array = np.lib.format.read_array(member, allow_pickle=False)
            native = array.dtype.newbyteorder("=")
            self.arrays[name] = array.astype(native, copy=False)
        return self.arrays[name]

    def _check(self, entry: zipfile.ZipInfo) -> None:
        """Raise unless the file holds the numbers that an entry declares."""
        name = entry.filename
        if entry.compress_type != zipfile.ZIP_STORED:
            raise ValueError(f"{name} is compressed; tenet.save never is")
        self.unread -= entry.file_size
        require(self.unread >= 0, f"{name} is longer than the file")
        with self.zip.open(entry) as member:
            version = np.lib.format.read_magic(member)
            require(version == (1, 0), f"{name} has .npy version {version}")
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            left = entry.file_size - member.tell()
        require(dtype.kind in "biufc", f"{name} does not hold numbers")
        size = math.prod(shape) * dtype.itemsize
        require(size == left, f"{name} declares {shape} in {left} bytes")


# %% [markdown]
# ## Names
#
# A file may not name a class to import, for importing runs code. It picks
# from a fixed list of symmetries. For a
# [symmetry of your own](../5_decompositions/14_own_symmetry.py) it records
# only a name, and you hand the symmetry itself to `load`. What JSON can
# hold, we call a *record*.

# %% tags=["export"] module="tenet.storage.names"
"""Symmetries and sectors as JSON, and back."""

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


# %% [markdown]
# Reading looks the name up, and so can find nothing that we have not listed.


# %% tags=["export"]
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


# %% [markdown]
# A sector is written as the list of its fields, and each field likewise.


# %% tags=["export"]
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


# %% [markdown]
# To read a sector back we need its type, and the symmetry's `unit` is a
# specimen of that. A sector that is built otherwise would be lost, so we try
# reading at once, while the user can still do something about it.


# %% tags=["export"]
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


# %%
quarks = U1 * SUNProvider(3)
record = write_symmetry(quarks, {})
assert record == ["product", ["U1"], ["SUN", 3]]
assert read_symmetry(record, {}) == quarks
assert write_sectors(quarks, [quarks.coerce((1, (1, 0)))]) == [[[1], [[1, 0]]]]

# %% [markdown]
# ## Which block is which
#
# A record for each block would dwarf the data of a tensor with many legs.
# But blocks are *pairs* of trees, so it is enough to label the rows and the
# columns of the [coupled-sector matrices](../4_tensors/03_layout.py). For
# each side we store a table of integers, with three for every tree and leg:
#
# | column | meaning |
# |---|---|
# | 0 | the leg's sector, as a position in the file's record of its space |
# | 1 | the running total after this leg, as a position in the list `lines` |
# | 2 | the vertex, from 0 |
#
# The trees of one coupled sector stand together, in the order in which they
# take up its rows. A tree takes one row for each combination of copies on
# its legs, the last leg running fastest. The matrices follow one another in
# the order of their trees, each row by row.

# %% tags=["export"] module="tenet.storage.blocks"
"""Label the rows and columns of a tensor's matrices by their trees."""


def _trees_in(side: Fused, labels: SectorList) -> tuple[Indices, Indices]:
    """The trees that end in the given sectors: which sector, which tree."""
    forest = side.forest
    places = positions(labels, forest.coupled)
    sector, index = ragged(forest.counts[places])
    return sector, forest.starts[places][sector] + index


def tree_table(side: Fused, labels: SectorList) -> tuple[list[Sector], Matrix]:
    """The sorted lines, and the table with axes tree, leg, column."""
    forest, (_, trees) = side.forest, _trees_in(side, labels)
    totals = forest.lines[trees]
    used = np.flatnonzero(np.bincount(totals.ravel())).tolist()
    used.sort(key=forest.names.__getitem__)
    number = np.zeros(len(forest.names), np.intp)
    number[used] = range(len(used))
    columns = forest.choices[trees], number[totals], forest.vertices[trees]
    table = np.stack(columns, axis=-1)
    small = np.min_scalar_type(table.max(initial=0))
    return [forest.names[x] for x in used], table.astype(small)


# %% [markdown]
# To load, we translate the file's numbers for sectors and lines into ours,
# and look up each of its trees in our own table.


# %% tags=["export"]
def find_trees(
    side: Fused,
    labels: SectorList,
    sectors: list[list[Sector]],
    lines: list[Sector],
    table: Matrix,
) -> Indices:
    """For each tree of a file, its position in `tree_table`.

    `sectors` has those of each leg, in the order of the file.
    """
    our_lines, ours = tree_table(side, labels)
    fault = "its fusion trees are not those of its legs"
    require(table.shape == ours.shape and table.dtype.kind == "u", fault)
    require(sorted(lines) == our_lines, fault)
    theirs = table.astype(np.intp)
    for leg, (space, _) in enumerate(side.factors):
        places = [space.labels.position[c] for c in sectors[leg]]
        theirs[:, leg, 0] = np.take(places, theirs[:, leg, 0])
    number = {line: i for i, line in enumerate(our_lines)}
    theirs[..., 1] = np.take([number[x] for x in lines], theirs[..., 1])
    if np.array_equal(theirs, ours):
        return np.arange(len(ours))
    index = {tree.tobytes(): i for i, tree in enumerate(ours.astype(np.intp))}
    found = [index.get(tree.tobytes(), -1) for tree in theirs]
    require(sorted(found) == list(range(len(ours))), fault)
    return np.array(found)


# %% [markdown]
# Usually the trees are in our order already, and the data are used as they
# were read. Otherwise we permute the rows and columns of every matrix.


# %% tags=["export"]
def _rows_by_sector(
    side: Fused, labels: SectorList, found: Indices
) -> dict[int, Indices]:
    """For each sector in the file's order, where each of our rows is."""
    sector, trees = (column[found] for column in _trees_in(side, labels))
    which, offset = ragged(side.dims[trees].prod(axis=1))
    rows, sector = side.places[0][trees][which] + offset, sector[which]
    starts = np.flatnonzero(np.diff(sector, prepend=-1))
    require(len(starts) == len(labels.sectors), "a sector's trees are apart")
    parts = map(np.argsort, np.split(rows, starts[1:]))
    return dict(zip(sector[starts].tolist(), parts))


def rearrange(
    structure: Structure, found: list[Indices], data: Matrix, diagonal: bool
) -> Matrix:
    """A file's data in our order, given its trees on the two sides."""
    if all(np.array_equal(trees, np.sort(trees)) for trees in found):
        return data
    rows = _rows_by_sector(structure.rows, structure.labels, found[0])
    cols = _rows_by_sector(structure.cols, structure.labels, found[1])
    require(list(rows) == list(cols), "its two sides differ in sector order")
    parts, start = {}, 0
    for c in rows:
        orders = (rows[c],) if diagonal else (rows[c], cols[c])
        shape = tuple(map(len, orders))
        end = start + math.prod(shape)
        parts[c] = data[start:end].reshape(shape)[np.ix_(*orders)]
        start = end
    return np.concatenate([parts[c] for c in sorted(parts)], axis=None)


# %% [markdown]
# ## The header
#
# The array called `tenet` holds the UTF-8 bytes of one JSON object:
#
# ```text
# {"version": 1,
#  "spaces": [{"symmetry": ..., "sectors": [...], "degeneracies": [...]}],
#  "content": value}
# ```
#
# A value is `null`, a boolean, an integer, a string, or a list that begins
# with its kind:
#
# | kind | followed by |
# |---|---|
# | `list`, `tuple` | the values |
# | `dict` | a `[key, value]` for each item |
# | `float`, `complex` | the number, as Python prints it |
# | `array`, `scalar` | the name of an array |
# | `symmetry` | its record |
# | `space` | a position in `spaces` |
# | `leg` | a position in `spaces`, `"out"` or `"in"`, and `dual` |
# | `tensor` | an object: `symmetry`, `legs`, `sides`, `data`, `diagonal` |
#
# A tensor has two `sides`, the codomain and the domain, each with its
# `lines` and the name of its table of `trees`. If it is `diagonal`, the
# array `data` holds only the diagonal of each matrix.
#
# Many tensors share a space or a side, and the writer stores it only once.

# %% tags=["export"] module="tenet.storage.records"
"""Nested Python values as JSON records and arrays, and back."""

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


# %% [markdown]
# Whatever library holds the entries, its backend brings them to NumPy. The
# format calls a tensor `diagonal` only if its two sides have the same spaces
# and arrows, since the rows and the columns then have the same trees.


# %% tags=["export"]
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


# %% [markdown]
# Containers are written by recursion. We carry along the keys that led to a
# value, so that an error can say where in a large checkpoint it lies. A
# subclass of NumPy's array, such as a masked one, is refused: it would come
# back as something else.


# %% tags=["export"]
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


# %% [markdown]
# Once the content is written, we know which spaces it needs.


# %% tags=["export"]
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


# %% [markdown]
# The reader builds everything through the library's own constructors, so a
# file meets the same checks and [limits](../2_blocks/01_arguments.py) as
# a user. Before that it makes one estimate, because a few bytes can ask to
# fuse two spins of a billion: a product has up to as many outcomes as its
# smaller factor has states.


# %% tags=["export"]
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


# %% [markdown]
# A tensor's legs fix its structure. The file's trees and the number of its
# entries must then agree with that.


# %% tags=["export"]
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


# %% [markdown]
# The rest is the table of kinds, with one case for each.


# %% tags=["export"]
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


# %% [markdown]
# ## The two functions
#
# Saving encodes everything first, so an object that cannot be saved leaves
# the disk untouched.

# %% tags=["export"] module="tenet.storage.files"
"""Save and load."""

VERSION = 1


def save(obj: object, path: str | os.PathLike[str]) -> None:
    """Write tensors to a file, from which `load` returns them bit for bit.

    Parameters
    ----------
    obj : tensor, space, leg, or nested dicts, lists and tuples
        These may also hold symmetries, numbers, strings, None and numeric
        arrays. A named tuple loads as a tuple, and any mapping as a dict.
    path : str or path
        Used as given; no suffix is added. An existing file is replaced
        atomically and keeps its permissions, so a failure leaves it as it
        was. A symbolic link is followed.

    Examples
    --------
    >>> import tempfile
    >>> t = tenet.identity(GradedSpace.new(U1, {0: 2}))
    >>> state = {"sweep": 3, "mps": [t, t]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tenet.save(state, f"{folder}/state.npz")
    ...     tenet.load(f"{folder}/state.npz") == state
    True
    """
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(
            f"expected save(obj, path), with a path, not {type(path).__name__}"
        )
    header, arrays = encode(obj, {})
    text = json.dumps({"version": VERSION, **header}).encode()
    with replacing(os.fsdecode(path)) as file:
        write_arrays(file, {"tenet": np.frombuffer(text, np.uint8), **arrays})


# %% [markdown]
# Loading begins with the version, since a newer file may differ in all else.


# %% tags=["export"]
def _read_file(file: BinaryIO, own: Mapping[str, Symmetry]) -> Any:
    """The object in an open file."""
    arrays = Archive(file)
    if "tenet.npy" not in arrays.zip.namelist():
        raise ValueError("it is an archive, but not written by tenet.save")
    header = json.loads(arrays["tenet"].tobytes())
    version = header["version"]
    require(type(version) is int and version > 0, "it has no valid version")
    if version > VERSION:
        raise ValueError(
            f"it has format version {version}, and this tenet reads up to "
            f"{VERSION}; upgrade tenet"
        )
    return decode(Reader(header["spaces"], arrays, own), header["content"])


# %% [markdown]
# A damaged file can trip the zip reader, the JSON parser or our own code in
# many ways. The caller should have to catch only one of them.


# %% tags=["export"]
def load(
    path: str | os.PathLike[str],
    *,
    symmetries: Symmetry | Iterable[Symmetry] = (),
) -> Any:
    """Read what `save` wrote. Tensors are on NumPy, and no code is run.

    Parameters
    ----------
    path : str or path
    symmetries : Symmetry or sequence of Symmetry
        The symmetries of your own that the file uses, matched by repr.

    Raises
    ------
    ValueError
        If the file is damaged, foreign, of a newer format, or declares
        sizes past `tenet.limits`.
    OSError
        If it cannot be opened.
    """
    given = [symmetries] if isinstance(symmetries, Symmetry) else symmetries
    own: dict[str, Symmetry] = {}
    for provider in given:
        if not isinstance(provider, Symmetry):
            raise TypeError(f"expected a symmetry, not {provider!r}")
        write_symmetry(provider, own)
    with open(name := os.fsdecode(path), "rb") as file:
        try:
            return _read_file(file, own)
        except MemoryError:
            raise
        except Exception as error:
            cause = str(error)
            if type(error) is not ValueError:
                cause = f"the file is damaged or cut short: {error!r}"
            raise ValueError(f"cannot load {name!r}: {cause}") from error


# %% [markdown]
# Here is a checkpoint, with a tensor of three octets. Its two trees differ
# only in a vertex, and the file shows that to anyone who has NumPy.

# %%
from tenet.structure.legs import IN, OUT

v = GradedSpace.new(SUNProvider(3), {(1, 1): 2})
t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN), Leg(v, OUT)], seed=0)
state = {"sweep": 7, "energy": -0.518, "tensor": t}
save(state, path)
assert load(path) == state

with np.load(path) as npz:
    members = dict(npz)
header = json.loads(members["tenet"].tobytes())
assert members["0"].tolist() == [
    [[0, 0, 0], [0, 0, 0]],
    [[0, 0, 0], [0, 0, 1]],
]
header

# %% [markdown]
# Suppose that another version had listed those two trees the other way
# round, and so the two halves of the matrix too. Its file still loads.

# %%
halves = members["2"].reshape(2, -1)
np.savez(
    path, **members | {"0": members["0"][::-1], "2": halves[::-1].ravel()}
)
assert load(path) == state

# %% [markdown]
# Now let us do harm. We flip one bit of a file, here and there. Either
# the damage is reported, or it fell on something that means nothing, such
# as the date of a zip entry. A wrong tensor never comes back.

# %%
save(state, path)
good, noticed = path.read_bytes(), []
for at in range(0, len(good), 4):
    path.write_bytes(good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
    try:
        assert load(path) == state
        noticed.append(False)
    except ValueError:
        noticed.append(True)
start, size = good.index(t.data.tobytes()), t.data.nbytes
assert all(noticed[start // 4 + 1 : (start + size) // 4]) and not all(noticed)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(7, 1.6), layout="constrained")
ax.pcolormesh(
    4 * np.arange(len(noticed) + 1), [0, 1], [noticed], cmap="Blues", vmax=1.5
)
ax.text(start + size / 2, 0.5, "entries", ha="center", color="white")
ax.set(yticks=[], xlabel="byte", title="reported (blue) or harmless (white)")
plt.show()

# %% [markdown]
# ## Legs inside an exported program
#
# `jax.export` can store a compiled program, and with it the legs of its
# arguments. They go as the same header, with no arrays. There is no way to
# pass a symmetry of your own to JAX's reader, so it knows only those that this
# process has written.

# %% tags=["export"] module="tenet.storage.legs"
"""A tensor's legs as bytes, for ``jax.export``."""

# Not a cache: a symmetry that was dropped from here could not be read back.
WRITTEN: dict[str, Symmetry] = {}


def to_bytes(structure: Structure) -> bytes:
    """The symmetry and the legs, as JSON."""
    own: dict[str, Symmetry] = {}
    header, _ = encode((structure.provider, structure.legs), own)
    WRITTEN.update(own)
    return json.dumps(header).encode()


def from_bytes(text: bytes) -> Structure:
    """The inverse of `to_bytes`."""
    header = json.loads(bytes(text))
    reader = Reader(header["spaces"], {}, WRITTEN)
    return structure_of(*decode(reader, header["content"]))


# %%
assert from_bytes(to_bytes(t.structure)) == t.structure

# %% [markdown]
# ## Exercises
#
# 1. Edit the header so that the space has a million copies of the octet.
#    What does `load` do?

# %% tags=["hide-cell"]
header["spaces"][0]["degeneracies"] = [10**6]
edited = np.frombuffer(json.dumps(header).encode(), np.uint8)
np.savez(path, **members | {"tenet": edited})
with np.testing.assert_raises_regex(ValueError, "MAX_ENTRIES"):
    load(path)

# %% [markdown]
# 2. The identity on 10,000 states has $10^8$ entries. How large is its file?

# %% tags=["hide-cell"]
from tenet.ops.construct import identity

# It is diagonal, like the S of an SVD, so 10,000 numbers are stored.
save(identity(GradedSpace.new(U1, {0: 10_000})), path)
assert 80_000 < path.stat().st_size < 82_000
scratch.cleanup()
