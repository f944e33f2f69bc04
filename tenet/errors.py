# Exported from notebooks/2_blocks/01_arguments.py
"""The exceptions that tenet adds to Python's."""

from __future__ import annotations


class CapabilityError(TypeError):
    """The symmetry lacks an ability that the operation needs."""


class StructureChangingError(TypeError):
    """A shape would depend on values that a JAX trace does not know."""
