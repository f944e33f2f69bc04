# Exported from notebooks/8_edges/04_plot.py
"""What the plots share: axes, labels and magnitudes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tenet.blocks.packing import Matrix
from tenet.blocks.storage import Blocks
from tenet.display import name_of
from tenet.extras import require
from tenet.structure.spaces import SectorList
from tenet.tensor import SymmetricTensor

if TYPE_CHECKING:
    import matplotlib.axes

Axes: TypeAlias = "matplotlib.axes.Axes"
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
ALARM = "#e4572e"


def axes_for(ax: Axes | None, width: float, height: float) -> Axes:
    """The given axes, or those of a new figure of this size in inches."""
    if ax is None:
        pyplot = require("matplotlib.pyplot", "tenet.plot", extra="plot")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    elif not hasattr(ax, "plot"):
        raise TypeError(f"ax must be one Axes, not {type(ax).__name__}")
    return ax


def blank(ax: Axes, reason: str) -> Axes:
    """Say why there is nothing to draw."""
    ax.text(0.5, 0.5, reason, ha="center", transform=ax.transAxes)
    ax.set(xticks=[], yticks=[])
    return ax


def size_in_points(ax: Axes) -> Matrix:
    """The width and height of the axes, in points."""
    box, scale = ax.get_window_extent(), 72 / ax.figure.dpi
    return np.array([box.width * scale, box.height * scale])


def label_sectors(
    ax: Axes, side: int, labels: SectorList, edges: Matrix, sizes: Matrix
) -> None:
    """Name as many sectors as fit, along x (side 0) or y (side 1).

    Sector i lies between `edges` i and i + 1. Large `sizes` go first.
    """
    centres = (edges[:-1] + edges[1:]) / 2
    places = centres * size_in_points(ax)[side] / (edges[-1] - edges[0])
    chosen: list[int] = []
    for i in np.argsort(-sizes, kind="stable"):
        if all(abs(places[i] - places[j]) > 14 for j in chosen):
            chosen.append(i)
    chosen.sort()
    names = [name_of(labels.provider, labels.sectors[i]) for i in chosen]
    widths = np.array([6.5 * len(name) for name in names])
    overlaps = (widths[:-1] + widths[1:]) / 2 > np.diff(places[chosen])
    (ax.xaxis, ax.yaxis)[side].set_ticks(
        centres[chosen],
        names,
        fontsize=9,
        rotation=90 if side == 0 and overlaps.any() else 0,
        **LITERAL,
    )


def strokes(ax: Axes, segments: Sequence[object], **style: Any) -> None:
    """Draw segments ``(x0, y0, x1, y1)`` as one artist, which is quick."""
    ends = np.array(segments, float).reshape(-1, 2, 2)
    gaps = np.full((len(ends), 1, 2), np.nan)
    ax.plot(*np.hstack([ends, gaps]).reshape(-1, 2).T, **style)


def magnitudes_of(t: SymmetricTensor) -> Blocks:
    """The moduli of the stored entries, on NumPy."""
    backend, array = t.blocks.backend, t.blocks.array
    if backend.is_traced(array):
        raise TypeError(
            "a traced tensor has no values to draw; return it from the "
            "function under jit, grad or vmap, and plot it outside"
        )
    return t.blocks.with_array(np.abs(backend.to_host(array)))
