# Exported from notebooks/8_edges/04_plot.py
"""The picture of a spectrum, sector by sector."""

from __future__ import annotations

import collections
import math
from typing import Any

import numpy as np

from tenet.blocks.packing import Matrix, ragged
from tenet.display import ACCENT, GREY
from tenet.ops.linalg.selection import BondSelection
from tenet.plot.canvas import (
    ALARM,
    Axes,
    axes_for,
    blank,
    label_sectors,
    magnitudes_of,
)
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor


def _levels(x: object) -> tuple[GradedSpace, Matrix, Matrix]:
    """A space, its magnitudes descending by sector, and which are kept."""
    if isinstance(x, BondSelection):
        values, sectors, _ = zip(*x.kept, *x.discarded)
        space = GradedSpace.new(x.bond.provider, collections.Counter(sectors))
        columns = [space.labels.position[c] for c in sectors]
        order = np.argsort(columns, kind="stable")
        return space, np.array(values)[order], order < len(x.kept)
    if not isinstance(x, SymmetricTensor):
        kind = type(x).__name__
        raise TypeError(
            f"expected a BondSelection or a diagonal tensor, not {kind}"
        )
    moduli, labels = magnitudes_of(x), x.structure.labels
    if not np.isfinite(moduli.array).all():
        raise ValueError("the tensor holds NaN or Inf; see tenet.plot.blocks")
    diagonal = moduli.diagonal().astype(float)
    oblong = any(m != n for m, n in moduli.packing.shapes)
    if oblong or np.count_nonzero(diagonal) < np.count_nonzero(moduli.array):
        raise ValueError(
            "the tensor is not square and diagonal; plot the S of its `svd`, "
            "or the result of `select_bond`"
        )
    space = GradedSpace(labels, tuple(x.structure.rows.counts(labels)))
    column, _ = ragged(np.array(space.degeneracies, np.intp))
    order = np.lexsort((-diagonal, column))
    return space, diagonal[order], np.ones(len(order), bool)


def _log_scale(ax: Axes, values: Matrix) -> Matrix:
    """Fit a logarithmic axis to the values, and return their heights."""
    zero = values == 0
    decades = np.log10(values[~zero])
    margin = min(max(0.06 * np.ptp(decades), 0.3), 5)
    low, high = decades.min() - margin, decades.max() + margin
    exponents = [low - 2 * margin * zero.any(), low - margin, high]
    bottom, floor, top = 10 ** np.clip(exponents, -323, 308)
    ax.set(yscale="log", ylim=(bottom, top))
    return np.where(zero, floor, values)


def _draw_levels(
    ax: Axes, places: Matrix, values: Matrix, kept: Matrix, kept_name: str
) -> None:
    """Draw the points, the cut and a legend."""
    heights, zero = _log_scale(ax, values), values == 0
    size = min(max(60 / math.sqrt(len(values)), 1.5), 5)
    style: dict[str, Any] = {
        "linestyle": "",
        "markersize": size,
        "markeredgewidth": 0,
        "rasterized": len(values) > 5000,
    }
    for shown, marker, color, label in (
        (kept & ~zero, "o", ACCENT, kept_name),
        (kept & zero, "v", ACCENT, f"{kept_name} (zero)"),
        (~kept & ~zero, "o", GREY, "dropped"),
        (~kept & zero, "v", GREY, "dropped (zero)"),
    ):
        if shown.any():
            points = places[shown], heights[shown]
            ax.plot(*points, marker=marker, c=color, label=label, **style)
    if not kept.all():
        cut = np.sqrt(heights[kept].min()) * np.sqrt(heights[~kept].max())
        ax.axhline(cut, color=ALARM, ls="--", linewidth=1, label="cut")
    if len(ax.lines) > 1:
        ax.legend(
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=5,
            frameon=False,
            fontsize=9,
            borderaxespad=0,
            markerscale=5 / size,
        )


def spectrum(
    x: BondSelection | SymmetricTensor, *, ax: Axes | None = None
) -> Axes:
    """Draw magnitudes on a logarithmic axis, in a column for each sector.

    Parameters
    ----------
    x : BondSelection or SymmetricTensor
        A truncation, which is drawn with its cut, or a diagonal tensor such
        as the S of `svd`. A multiplet is one point. Exact zeros are
        triangles at the bottom.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure. It is returned.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> tenet.plot.spectrum(one).lines[0].get_ydata()
    array([1., 1., 1.])
    """
    space, values, kept = _levels(x)
    ax = axes_for(ax, 6, 3.4)
    if not values.any():
        return blank(ax, "all values are zero" if values.size else "no values")
    counts = np.array(space.degeneracies)
    column, index = ragged(counts)
    places = column + 0.7 * ((index + 0.5) / counts[column] - 0.5)
    kept_name = "kept" if isinstance(x, BondSelection) else "value"
    _draw_levels(ax, places, values, kept, kept_name)
    edges = np.arange(len(counts) + 1) - 0.5
    if len(counts) <= 40:
        ax.set_xticks(edges, minor=True)
        ax.tick_params(axis="x", which="minor", length=0)
        ax.grid(True, axis="x", which="minor", color=GREY, alpha=0.25)
    ax.set(xlim=edges[[0, -1]], xlabel="sector", ylabel="magnitude")
    label_sectors(ax, 0, space.labels, edges, values[index == 0])
    return ax
