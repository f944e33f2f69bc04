"""Borrow an algorithm from a chapter that exports nothing."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jupytext

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def algorithm_of(chapter: str) -> SimpleNamespace:
    """The names that the chapter's cells tagged ``algorithm`` define."""
    names: dict[str, Any] = {}
    for cell in jupytext.read(NOTEBOOKS / chapter, fmt="py:percent").cells:
        if "algorithm" in cell.metadata.get("tags", ()):
            exec(cell.source, names)
    return SimpleNamespace(**names)
