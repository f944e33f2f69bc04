# Exported from notebooks/8_edges/01_storage.py
"""A tensor's legs as bytes, for ``jax.export``."""

from __future__ import annotations

import json

from tenet.storage.records import Reader, decode, encode
from tenet.structure.layout import Structure, structure_of
from tenet.symmetry.protocol import Symmetry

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
