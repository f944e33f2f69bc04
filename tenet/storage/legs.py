# Exported from notebooks/8_edges/01_storage.py
"""A tensor's legs as bytes, for ``jax.export``."""

from __future__ import annotations

import json

from tenet.storage.records import Reader, Writer
from tenet.structure.layout import Structure, structure_of
from tenet.symmetry.protocol import Symmetry

WRITTEN: dict[str, Symmetry] = {}


def to_bytes(structure: Structure) -> bytes:
    """The symmetry and the legs, as JSON."""
    writer = Writer()
    header = writer.header((structure.provider, structure.legs))
    WRITTEN.update(writer.own)
    return json.dumps(header).encode()


def from_bytes(text: bytes) -> Structure:
    """The inverse of `to_bytes`."""
    header = json.loads(bytes(text))
    reader = Reader({}, header["spaces"], WRITTEN)
    return structure_of(*reader.value(header["content"]))
