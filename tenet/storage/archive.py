# Exported from notebooks/8_edges/01_storage.py
"""Write a file atomically, and read the arrays of an untrusted .npz."""

from __future__ import annotations

import contextlib
import errno
import math
import os
import stat
import zipfile
from collections.abc import Iterator, Mapping
from typing import BinaryIO

import numpy as np

from tenet.blocks.packing import Array, Matrix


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
