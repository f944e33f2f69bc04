# Exported from notebooks/8_edges/02_quimb_bridge.py
"""Libraries that only some functions need."""

from __future__ import annotations

import importlib
from types import ModuleType


def require(module: str, user: str, extra: str | None = None) -> ModuleType:
    """Import a module, or say who needs it and how to get it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise  # it is there, but lacks something of its own
        other = f", or install tenet with its `{extra}` extra" if extra else ""
        raise ModuleNotFoundError(
            f"{user} needs {package}: run `pip install {package}`{other}",
            name=package,
        ) from error
