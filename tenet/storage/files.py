# Exported from notebooks/8_edges/01_storage.py
"""Save and load."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO

import numpy as np

from tenet.storage.archive import Archive, replacing, require, write_arrays
from tenet.storage.names import write_symmetry
from tenet.storage.records import Reader, decode, encode
from tenet.symmetry.protocol import Symmetry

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
