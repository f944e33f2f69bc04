# Exported from notebooks/8_edges/04_plot.py
"""The picture of a tensor's coupled-sector matrices."""

from __future__ import annotations

from typing import Any

import numpy as np

from tenet.blocks.packing import Indices, Matrix
from tenet.blocks.storage import Blocks, Diagonal
from tenet.display import counted
from tenet.plot.canvas import (
    Axes,
    axes_for,
    blank,
    label_sectors,
    magnitudes_of,
    strokes,
)
from tenet.structure.layout import Fused, positions
from tenet.structure.spaces import SectorList
from tenet.tensor import SymmetricTensor, check_tensor

PIXELS = 200


def _pooled(moduli: Blocks, steps: Indices) -> Matrix:
    """The maximum over each tile of the block-diagonal matrix.

    A tile spans `steps` rows and columns, and is -1 if no block meets it.
    """
    values, packing = moduli.array, moduli.packing
    ends = np.cumsum(packing.shapes, axis=0)
    image = np.full(-(-ends[-1] // steps), -1.0)
    for (span, shape), corner in zip(packing.parts, ends - packing.shapes):
        first, last = corner // steps, (corner + shape - 1) // steps + 1
        tiles = image[first[0] : last[0], first[1] : last[1]]
        if isinstance(moduli, Diagonal):
            tiles[:] = 0  # the diagonal itself is drawn below
            continue
        part = values[span].reshape(shape)
        for axis in 1, 0:
            cuts = np.arange(first[axis], last[axis]) * steps[axis]
            cuts = np.maximum(cuts - corner[axis], 0)
            part = np.maximum.reduceat(part, cuts, axis)
        np.maximum(tiles, part, out=tiles)
    if isinstance(moduli, Diagonal):
        rows, cols = np.arange(values.size) // steps[:, None]
        with np.errstate(invalid="ignore"):
            np.maximum.at(image, (rows, cols), values)
    return image


def _paint(ax: Axes, moduli: Blocks, steps: Indices) -> None:
    """Draw a pixel for each tile, and a colour bar."""
    image = _pooled(moduli, steps)
    bottom, right = image.shape * steps
    finite = np.isfinite(image)
    frame: dict[str, Any] = {
        "extent": (0, right, bottom, 0),
        "aspect": "auto",
        "interpolation": "nearest",
    }
    entries = np.ma.masked_where(~finite | (image < 0), image)
    largest = image[finite].max(initial=0) or 1
    shown = ax.imshow(entries, cmap="viridis", vmin=0, vmax=largest, **frame)
    if not finite.all():
        ax.imshow(np.where(finite[..., None], 0, (1.0, 0, 0, 1)), **frame)
    bar = ax.inset_axes((1.04, 0, 0.04, 1))
    ax.figure.colorbar(shown, bar, label="modulus")


def _seams(side: Fused, labels: SectorList, gap: float) -> list[Indices]:
    """Where each sector's trees meet, if on average `gap` or more apart."""
    forest, first_rows = side.forest, side.places[0]
    seams = []
    for i in positions(labels, forest.coupled):
        start, count = forest.starts[i], forest.counts[i]
        shown = count if side.sizes[i] >= gap * count else 0
        seams.append(first_rows[start + 1 : start + shown])
    return seams


def blocks(t: SymmetricTensor, *, ax: Axes | None = None) -> Axes:
    """Draw the moduli of a tensor's matrices, along one diagonal.

    Rows belong to the ``OUT`` legs and columns to the ``IN`` legs, and count
    multiplets. White lines part the blocks of different fusion trees, where
    there is room. A pixel that covers several entries shows the largest.
    NaN and Inf are red, and what the symmetry forbids is blank.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or the axes of a new figure.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> tenet.plot.blocks(one).get_xlabel()
    'IN: 3 columns'
    """
    check_tensor(t)
    moduli, labels = magnitudes_of(t), t.structure.labels
    ax = axes_for(ax, 5, 4)
    if not moduli.packing.size:
        return blank(ax, "no blocks")
    edges = np.cumsum([(0, 0), *moduli.packing.shapes], axis=0)
    height, width = edges[-1].tolist()
    _paint(ax, moduli, steps=-(-edges[-1] // PIXELS))
    rows = _seams(t.structure.rows, labels, height / 40)
    cols = _seams(t.structure.cols, labels, width / 40)
    lines = []
    for (y0, x0), (y1, x1), ys, xs in zip(edges, edges[1:], rows, cols):
        lines += [(x0, y, x1, y) for y in y0 + ys]
        lines += [(x, y0, x, y1) for x in x0 + xs]
    strokes(ax, lines, color="white", linewidth=1, solid_capstyle="butt")
    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_xlabel("IN: " + counted(width, "column"))
    ax.set_ylabel("OUT: " + counted(height, "row"))
    ax.set_box_aspect(min(max(height / width, 0.4), 2.5))
    for side, along in enumerate([edges[:, 1], edges[:, 0]]):
        label_sectors(ax, side, labels, along, np.diff(along))
    return ax
