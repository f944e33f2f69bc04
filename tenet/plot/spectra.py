# Exported from notebooks/8_edges/03_plot.py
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


def levels(x: Any) -> tuple[GradedSpace, Matrix, Matrix]:
    """A space, its magnitudes descending by sector, and which are kept."""
    if isinstance(x, BondSelection):
        found = collections.defaultdict(list)
        for value, sector, _ in x.kept + x.discarded:
            found[sector].append(value)
        counts = {sector: len(each) for sector, each in found.items()}
        space = GradedSpace.new(x.bond.provider, counts)
        values = np.concatenate([found[c] for c in space.labels.sectors])
        ranks = np.array([x.bond.degeneracy(c) for c in space.labels.sectors])
        column, index = ragged(np.array(space.degeneracies))
        return space, values, index < ranks[column]
    if not isinstance(x, SymmetricTensor):
        kind = type(x).__name__
        raise TypeError(
            f"expected a BondSelection or a diagonal tensor, not {kind}"
        )
    entries, packing = magnitudes_of(x), x.structure.packing
    if not np.isfinite(entries).all():
        raise ValueError("the tensor holds NaN or Inf; see tenet.plot.blocks")
    whole = entries.size == packing.size
    values = entries[packing.diagonal] if whole else entries
    if np.count_nonzero(values) < np.count_nonzero(entries) or any(
        m != n for m, n in packing.shapes
    ):
        raise ValueError(
            "the tensor is not square and diagonal; plot the S of its `svd`, "
            "or the result of `select_bond`"
        )
    labels = x.structure.labels
    space = GradedSpace(labels, tuple(x.structure.rows.counts(labels)))
    column, _ = ragged(np.array(space.degeneracies, np.intp))
    values = values[np.lexsort((-values, column))].astype(float)
    return space, values, np.ones(len(values), bool)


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
    space, values, kept = levels(x)
    ax = axes_for(ax, 6, 3.4)
    if not values.any():
        return blank(ax, "all values are zero" if values.size else "no values")
    counts = np.array(space.degeneracies)
    column, index = ragged(counts)
    places = column + 0.7 * ((index + 0.5) / counts[column] - 0.5)
    zero = values == 0
    decades = np.log10(values[~zero])
    margin = min(max(0.06 * np.ptp(decades), 0.3), 5)
    low, high = decades.min() - margin, decades.max() + margin
    exponents = [low - 2 * margin * zero.any(), low - margin, high]
    bottom, floor, top = 10 ** np.clip(exponents, -323, 308)
    ax.set(yscale="log", ylim=(bottom, top))
    heights = np.where(zero, floor, values)

    style: dict[str, Any] = {
        "linestyle": "",
        "markersize": min(max(60 / math.sqrt(len(values)), 1.5), 5),
        "markeredgewidth": 0,
        "rasterized": len(values) > 5000,
    }
    first = "kept" if isinstance(x, BondSelection) else "value"
    for part, color, name in (kept, ACCENT, first), (~kept, GREY, "dropped"):
        for shown, marker, label in (
            (part & ~zero, "o", name),
            (part & zero, "v", f"{name} (zero)"),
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
            markerscale=5 / style["markersize"],
        )

    edges = np.arange(len(counts) + 1) - 0.5
    if len(counts) <= 40:
        ax.set_xticks(edges, minor=True)
        ax.tick_params(axis="x", which="minor", length=0)
        ax.grid(True, axis="x", which="minor", color=GREY, alpha=0.25)
    ax.set(xlim=edges[[0, -1]], xlabel="sector", ylabel="magnitude")
    label_sectors(ax, 0, space.labels, edges, heights[index == 0])
    return ax
