# %% [markdown]
# # Seeing tensors
#
# Printing the numbers of a tensor tells us little. The questions that come up
# in practice are about structure. Which sectors does this bond hold? Where is
# the weight? What did the truncation throw away? This chapter answers them
# twice: with a few lines of HTML, which Jupyter shows for the last value of a
# cell, and with three plots.
#
# ## A space at a glance
#
# We draw each sector as a small *chip*, underlined by a bar for its size.
# Chips wrap like words, so they fit any screen. They take the page's own text
# colour on a translucent grey, so they fit any theme. A space may have
# thousands of sectors, and then we show the largest.
#
# A sector's name comes from its symmetry, which may be yours, and may hold
# anything. We shorten it, escape it, and tell MathJax to keep away.

# %% tags=["export", "hide-input"] module="tenet.display"
"""Summaries in HTML, which Jupyter shows. None reads a tensor's entries."""

from __future__ import annotations

import collections
import heapq
import math
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from tenet.backends.registry import backend_of, owner_of
from tenet.blocks.packing import Indices, Matrix, Packing, ragged
from tenet.errors import CapabilityError
from tenet.extras import require
from tenet.ops.linalg.selection import BondSelection
from tenet.structure.layout import Fused, positions
from tenet.structure.legs import Leg
from tenet.structure.spaces import GradedSpace, SectorList
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector, Symmetry, multiplicity
from tenet.tensor import SymmetricTensor, check_tensor

# %% tags=["export"]
MAX_CHIPS, MAX_LEGS_SHOWN = 10, 10
ACCENT, GREY = "#3a86d4", "#8c8c8c"  # both show on white and on black


def shorten(text: str, width: int) -> str:
    """One printable line of at most `width` characters."""
    if len(text) > width:
        text = text[: width // 2] + "…" + text[-((width - 1) // 2) :]
    return "".join(x if x.isprintable() else " " for x in text)


def name_of(provider: Symmetry, sector: Sector) -> str:
    return shorten(str(provider.describe(sector)), 24)


def counted(count: int, one: str, many: str = "") -> str:
    return f"{count:,} {one if count == 1 else many or one + 's'}"


class Chip(NamedTuple):
    """A sector, a note on it, and the two terms of its bar's length."""

    sector: Sector
    note: str
    size: int
    whole: int


def chips(provider: Symmetry, every: Sequence[Chip], lead: str = "") -> str:
    """The largest chips, in their given order, after the HTML `lead`."""
    largest = heapq.nlargest(
        MAX_CHIPS, range(len(every)), key=lambda i: every[i].size
    )
    parts = [
        '<span style="padding:0 .45em 2px;border-radius:3px;background:'
        f"linear-gradient({ACCENT},{ACCENT}) 0 100%/{size / whole:.0%} 2px "
        f'no-repeat #8882">{escape(name_of(provider, sector))}: '
        f"<b>{escape(note)}</b></span>"
        for sector, note, size, whole in (every[i] for i in sorted(largest))
    ]
    if rest := len(every) - len(largest):
        parts.append(f"<span>and {rest:,} more</span>")
    style = "display:flex;flex-wrap:wrap;gap:3px;margin:1px 0 3px"
    return f'<div style="{style}">{lead}{" ".join(parts)}</div>'


def line(title: str, *facts: str) -> str:
    text = escape(" · ".join(filter(None, facts)))
    heading = f"<b>{escape(title)}</b> " if title else ""
    return f'<div style="margin-right:6px">{heading}{text}</div>'


def card(title: str, provider: Symmetry, facts: list[str], body: str) -> str:
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px/1.5 '
        "system-ui,sans-serif;text-align:left;overflow-wrap:anywhere;"
        'padding:2px 0 2px 8px;border-left:3px solid #8886">'
        f"{line(title, shorten(repr(provider), 60), *facts)}{body}</div>"
    )


def dimension(space: GradedSpace) -> str:
    try:
        dim = space.dim
    except CapabilityError:  # a symmetry under construction can be shown too
        return ""
    return f"dim {dim:,}" if isinstance(dim, int) else f"dim {dim:,.6g}"


def space_facts(space: GradedSpace) -> list[str]:
    count = len(space.degeneracies)
    return [dimension(space), counted(count, "sector") * (count > MAX_CHIPS)]


def space_chips(space: GradedSpace, lead: str = "") -> str:
    most = max(space.degeneracies, default=0)
    every = [Chip(c, f"{m:,}", m, most) for c, m in space.sectors]
    return chips(space.provider, every, lead)


def leg_facts(leg: Leg) -> list[str]:
    return [leg.side.name + ", dual" * leg.dual, *space_facts(leg.space)]


def space_html(space: GradedSpace) -> str:
    """A space's dimension, and the degeneracies of its largest sectors.

    Examples
    --------
    >>> "dim 3" in space_html(GradedSpace.new(U1, {0: 2, 1: 1}))
    True
    """
    facts = space_facts(space)
    return card("GradedSpace", space.provider, facts, space_chips(space))


def leg_html(leg: Leg) -> str:
    """As `space_html`, with the side and whether the leg is dual."""
    space = leg.space
    return card("Leg", space.provider, leg_facts(leg), space_chips(space))


# %%
from IPython.display import HTML

import tenet
from tenet import IN, OUT
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector

bond = GradedSpace.new(
    SU2, {SU2Sector(0): 4, SU2Sector(2): 6, SU2Sector(4): 3, SU2Sector(6): 1}
)
assert "dim 44" in space_html(bond)
HTML(space_html(bond))

# %% [markdown]
# A thousand sectors take little more room, in HTML or in plain text.

# %%
wide = GradedSpace.new(
    U1, {q: 1 + 400 // (4 + q * q) for q in range(-500, 500)}
)
assert len(space_html(wide)) < 3000 and len(repr(wide)) < 160
print(wide)
HTML(space_html(wide))

# %% [markdown]
# ## Tensors and truncations
#
# A tensor is its legs and the shapes of its matrices. We leave the entries
# alone, since looking should cost nothing, and there may be none to look at.
# Inside `jax.jit` they are a tracer, after `jax.vmap` a whole batch, and
# `jax.tree.map` can put any object in their place.


# %% tags=["export"]
def contents(t: SymmetricTensor) -> list[str]:
    """The type and number of the entries, whatever stands in for them."""
    data, size = t.blocks.array, t.structure.packing.size
    kind = getattr(data, "dtype", "no data")
    facts = [str(kind), counted(size, "entry", "entries")]
    if batch := getattr(data, "shape", ())[:-1]:
        facts.append("batch of " + " × ".join(map(str, batch)))
    if (backend := owner_of(data)) and backend is not backend_of():
        facts.append("traced" if backend.is_traced(data) else backend.name)
    return facts


def tensor_html(t: SymmetricTensor) -> str:
    """A tensor's legs, and folded away, the shapes of its matrices."""
    body = "".join(
        space_chips(leg.space, line(f"axis {axis}", *leg_facts(leg)))
        for axis, leg in enumerate(t.legs[:MAX_LEGS_SHOWN])
    )
    if t.ndim > MAX_LEGS_SHOWN:
        body += line("", "and " + counted(t.ndim - MAX_LEGS_SHOWN, "more leg"))
    sectors, shapes = t.structure.labels.sectors, t.structure.packing.shapes
    most = max(m * n for m, n in shapes)
    every = [
        Chip(c, f"{m:,} × {n:,}", m * n, most)
        for c, (m, n) in zip(sectors, shapes)
    ]
    if every:
        body += (
            '<details><summary style="display:list-item;cursor:pointer">'
            f"{counted(len(every), 'matrix', 'matrices')}</summary>"
            f"{chips(t.provider, every)}</details>"
        )
    else:
        body += line("", "no blocks: the symmetry allows only zero")
    facts = [counted(t.ndim, "leg"), *contents(t)]
    return card("SymmetricTensor", t.provider, facts, body)


def selection_html(selection: BondSelection) -> str:
    """How much of each sector a truncation kept, and where it cut."""
    bond, kept, dropped = selection.bond, selection.kept, selection.discarded
    totals = collections.Counter(c for _, c, _ in kept + dropped)
    ranks = collections.defaultdict(int, bond.sectors)
    every = [
        Chip(c, f"{ranks[c]:,} of {total:,}", ranks[c], total)
        for c, total in sorted(totals.items())
    ]
    limit, scale = selection.max_bond, selection.scale
    facts = [
        dimension(bond) + (f" (max_bond {limit:,})" if limit else ""),
        f"kept {len(kept):,} of {counted(totals.total(), 'multiplet')}",
    ]
    cut = line(
        "",
        f"discarded weight {selection.discarded_weight:.3g}",
        f"smallest kept {kept[-1][0]:.3g}",
        f"largest dropped {dropped[0][0]:.3g}" if dropped else "",
        f"rescaled by {scale:.6g}" if scale != 1 else "",
    )
    body = chips(bond.provider, every) + cut
    return card("BondSelection", bond.provider, facts, body)


# %% [markdown]
# Each class has a one-line method `_repr_html_` that calls one of these, so
# naming an object is enough. Our example is two sites of a spin chain.

# %%
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
theta = SymmetricTensor.random(
    [Leg(bond, OUT), Leg(spin, OUT), Leg(spin, IN), Leg(bond, IN)], seed=0
)
assert theta._repr_html_() == tensor_html(theta)
assert "10 × 10" in tensor_html(theta)
theta

# %% [markdown]
# For a truncation, a bar is the share of its sector that survives. A high
# power of our tensor has a spectrum that decays like that of a real state.

# %%
unit = theta / tenet.norm(theta)
square = unit @ tenet.adjoint(unit)
state = square @ square @ square
selection = tenet.linalg.select_bond(state / tenet.norm(state), max_bond=30)
assert f"kept {selection.reduced_dim} of 24" in selection_html(selection)
selection

# %% [markdown]
# ## Plots
#
# The three functions of `tenet.plot` need matplotlib. Each draws on the `ax`
# that it is given, or on a new figure, and returns the axes for you to adjust.
#
# They share one difficulty, the labels. matplotlib reads text between dollar
# signs as a formula, which we turn off. And a thousand names do not fit along
# an axis, so the largest sectors choose their places first.

# %% tags=["export"] module="tenet.plot.canvas"
"""What the plots share: axes, labels and magnitudes."""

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


def room(ax: Axes) -> Matrix:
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
    places = centres * room(ax)[side] / (edges[-1] - edges[0])
    chosen: list[int] = []
    free = np.ones(len(places), bool)
    for i in np.argsort(-sizes, kind="stable").tolist():
        if free[i]:
            chosen.append(i)
            free &= abs(places - places[i]) > 14
    chosen.sort()
    names = [name_of(labels.provider, labels.sectors[i]) for i in chosen]
    widths = np.array([6.5 * len(name) for name in names])
    crowded = (widths[:-1] + widths[1:]) / 2 > np.diff(places[chosen])
    (ax.xaxis, ax.yaxis)[side].set_ticks(
        centres[chosen],
        names,
        fontsize=9,
        rotation=90 if side == 0 and crowded.any() else 0,
        **LITERAL,
    )


def strokes(ax: Axes, segments: Iterable[Any], **style: Any) -> None:
    """Draw segments ``(x0, y0, x1, y1)`` as one artist, which is quick."""
    ends = np.array(list(segments), float).reshape(-1, 2, 2)
    gaps = np.full((len(ends), 1, 2), np.nan)
    ax.plot(*np.hstack([ends, gaps]).reshape(-1, 2).T, **style)


def magnitudes_of(t: SymmetricTensor) -> Matrix:
    """The moduli of the buffer, or of the diagonal if only that is held."""
    data = t.blocks.array
    if backend_of(data).is_traced(data):
        raise TypeError(
            "a traced tensor has no values to draw; return it from the "
            "function under jit, grad or vmap, and plot it outside"
        )
    moduli: Matrix = np.abs(backend_of(data).to_host(data))
    return moduli


# %% [markdown]
# ### The blocks
#
# In the basis of fusion trees a tensor is a block-diagonal matrix, and that is
# what we draw. A matrix may have more rows than the picture has pixels. Each
# pixel then shows the *largest* entry that it covers. An average or a sample
# would hide the one stray entry, or the one NaN, that you are looking for.

# %% tags=["export"] module="tenet.plot.matrices"
"""The picture of a tensor's coupled-sector matrices."""

PIXELS = 200


def pooled(values: Matrix, packing: Packing, steps: Indices) -> Matrix:
    """The maximum over each tile of the block-diagonal matrix.

    A tile spans `steps` rows and columns, and is -1 if no block meets it.
    """
    ends = np.cumsum(packing.shapes, axis=0)
    image = np.full(-(-ends[-1] // steps), -1.0)
    diagonal = values.size != packing.size
    for (span, shape), corner in zip(packing.parts, ends - packing.shapes):
        first, last = corner // steps, (corner + shape - 1) // steps + 1
        part = np.zeros(1) if diagonal else values[span].reshape(shape)
        for axis in () if diagonal else (1, 0):
            cuts = np.arange(first[axis], last[axis]) * steps[axis]
            cuts = np.maximum(cuts - corner[axis], 0)
            part = np.maximum.reduceat(part, cuts, axis)
        tile = image[first[0] : last[0], first[1] : last[1]]
        np.maximum(tile, part, out=tile)
    if diagonal:
        tiles = np.arange(values.size) // steps[:, None]
        with np.errstate(invalid="ignore"):
            np.maximum.at(image, tuple(tiles), values)
    return image


def seams(side: Fused, labels: SectorList, gap: float) -> list[Indices]:
    """Where each sector's trees meet, if on average `gap` or more apart."""
    forest, first = side.forest, side.places[0]
    return [
        first[forest.starts[i] :][1 : forest.counts[i]]
        if side.sizes[i] >= gap * forest.counts[i]
        else first[:0]
        for i in positions(labels, forest.coupled)
    ]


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
    values, structure = magnitudes_of(t), t.structure
    labels, packing = structure.labels, structure.packing
    ax = axes_for(ax, 5, 4)
    if not packing.size:
        return blank(ax, "no blocks")
    edges = np.cumsum([(0, 0), *packing.shapes], axis=0)
    height, width = edges[-1].tolist()
    steps = -(-edges[-1] // PIXELS)
    image = pooled(values, packing, steps)
    bottom, right = (image.shape * steps).tolist()
    finite = np.isfinite(image)
    frame: dict[str, Any] = {
        "extent": (0, right, bottom, 0),
        "aspect": "auto",
        "interpolation": "nearest",
    }
    shown = ax.imshow(
        np.ma.masked_where(~finite | (image < 0), image),
        cmap="viridis",
        vmin=0,
        vmax=image[finite].max(initial=0) or 1,
        **frame,
    )
    if not finite.all():
        ax.imshow(np.where(finite[..., None], 0, (1.0, 0, 0, 1)), **frame)
    ax.figure.colorbar(
        shown, ax.inset_axes((1.04, 0, 0.04, 1)), label="modulus"
    )

    rows = seams(structure.rows, labels, height / 40)
    cols = seams(structure.cols, labels, width / 40)
    lines = []
    for (y0, x0), (y1, x1), ys, xs in zip(edges, edges[1:], rows, cols):
        lines += [(x0, y, x1, y) for y in y0 + ys]
        lines += [(x, y0, x, y1) for x in x0 + xs]
    strokes(ax, lines, color="white", linewidth=1, solid_capstyle="butt")

    ax.set(xlim=(0, width), ylim=(height, 0))
    ax.set_xlabel("IN: " + counted(width, "column"))
    ax.set_ylabel("OUT: " + counted(height, "row"))
    ax.set_box_aspect(min(max(height / width, 0.4), 2.5))
    for side in 0, 1:
        along = edges[:, 1 - side]
        label_sectors(ax, side, labels, along, np.diff(along))
    return ax


# %% [markdown]
# On the left is our two-site tensor. Spin $\frac12$ can come from a bond spin
# of 0 or 1, so its matrix has two trees on each side, and four blocks. On the
# right is the $R$ of its QR decomposition, triangular in every sector.

# %%
import matplotlib.pyplot as plt

fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
blocks(theta, ax=left)
blocks(tenet.linalg.qr(theta)[1], ax=right)
picture = right.images[0].get_array()
assert picture.count() == theta.data.size
assert not np.tril(picture.filled(0), -1).any()
plt.show()

# %% [markdown]
# ### The spectrum
#
# Each sector gets a column, in which its values descend from left to right.
# [One cut](../5_decompositions/07_keep_rule.py) runs through all the columns.
# A logarithmic axis has no place for an exact zero, so those are drawn as
# triangles on its floor.

# %% tags=["export"] module="tenet.plot.spectra"
"""The picture of a spectrum, sector by sector."""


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


# %%
ax = spectrum(selection)
above, below, cut = (each.get_ydata() for each in ax.lines)
assert len(above) == selection.reduced_dim
assert above.min() > cut[0] > below.max()
plt.show()

# %% [markdown]
# ### A tree
#
# The keys of `to_blocks` are pairs of [trees](../4_tensors/02_trees.py). A
# tree does not know its symmetry, so we pass that too. It names the sectors,
# and tells us whether the tree can exist.

# %% tags=["export"] module="tenet.plot.trees"
"""The picture of a fusion tree."""


def fusions(
    tree: FusionTree, provider: Symmetry
) -> tuple[list[Sector], list[Sector], list[str]]:
    """The leaves, the total after each, and a mark for each vertex."""
    if not isinstance(tree, FusionTree):
        raise TypeError(f"expected one FusionTree, not {type(tree).__name__}")
    if not isinstance(provider, Symmetry):
        raise TypeError(f"expected a symmetry such as U1, not {provider!r}")
    leaves = [provider.coerce(c) for c in tree.uncoupled] or [provider.unit]
    count, coupled = len(leaves) - 1, provider.coerce(tree.coupled)
    vertices = tree.vertices or (0,) * count
    if len(tree.inner) != max(count - 1, 0) or len(vertices) != count:
        raise ValueError(
            f"a tree of {len(tree.uncoupled)} legs needs {max(count - 1, 0)} "
            f"inner sectors, and {count} vertices or none"
        )
    if not count:
        if leaves != [coupled]:
            raise ValueError(f"with no fusion, {leaves[0]} is not {coupled}")
        return leaves, leaves, []
    totals = [leaves[0], *map(provider.coerce, tree.inner), coupled]
    marks = []
    for *fusion, vertex in zip(totals, leaves[1:], totals[1:], vertices):
        if not 0 <= vertex < (ways := multiplicity(provider, *fusion)):
            a, b, c = map(provider.describe, fusion)
            raise ValueError(
                f"{a} and {b} fuse to {c} in {counted(ways, 'way')}, so "
                f"there is no vertex {vertex}"
            )
        marks.append(str(vertex) if ways > 1 else "")
    return leaves, totals, marks


def tree(
    tree: FusionTree, provider: Symmetry, *, ax: Axes | None = None
) -> Axes:
    """Draw a fusion tree, from its legs down to its coupled sector.

    Lines of the unit sector are dotted. Where a fusion can happen in several
    ways, the vertex shows its number.

    Returns
    -------
    matplotlib.axes.Axes
        `ax`, or the axes of a new figure.

    Raises
    ------
    ValueError
        If the symmetry does not allow the tree.

    Examples
    --------
    >>> ax = tenet.plot.tree(FusionTree((1, 2), 3), U1)
    >>> [text.get_text() for text in ax.texts]
    ['1', '2', '3']
    """
    leaves, totals, marks = fusions(tree, provider)
    n, names = len(leaves), [name_of(provider, c) for c in leaves]
    longest = max(map(len, names))
    spare = 1 + 0.08 * longest  # inches for the labels
    ax = axes_for(ax, spare + min(0.7 * n, 10), spare + min(0.4 * n, 7))
    # Leg k starts at (k, 0), and joins the running total at (k / 2, -k).
    root = (n - 1) / 2
    lines = [(k, 0, k / 2, -k) for k in range(1, n)]
    trunk = [(k / 2, -k, min((k + 1) / 2, root), -k - 1) for k in range(n)]
    carried = list(zip([*lines, *trunk], leaves[1:] + totals))
    for unit, dashes in (False, "-"), (True, ":"):
        some = [xy for xy, c in carried if (c == provider.unit) == unit]
        strokes(ax, some, color=ACCENT, linestyle=dashes, linewidth=1.8)
    ax.set(xlim=(-0.8, n - 0.2), ylim=(-n - 0.6, 0.6))
    ax.set_axis_off()

    across, down = room(ax) / (n + 1)
    size = min(max(0.9 * min(across, down), 4), 10)

    def write(text: str, x: float, y: float, **style: Any) -> None:
        ax.annotate(
            text,
            (x, y),
            textcoords="offset points",
            fontsize=size,
            **LITERAL,
            **style,
        )

    turn = 90 * (n > 1 and 0.6 * size * longest > across)
    for k, name in enumerate(names if tree.uncoupled else []):
        write(name, k, 0, xytext=(0, 4), ha="center", rotation=turn)
    for k, total in enumerate(totals[1:-1], start=1):
        name, x = name_of(provider, total), k / 2 + 0.25
        write(name, x, -k - 0.5, xytext=(-5, -3), ha="right", va="center")
    name = name_of(provider, totals[-1])
    write(name, root, -n, xytext=(0, -4), ha="center", va="top")
    steps = np.arange(1, n)
    ax.plot(steps / 2, -steps, "o", color=ACCENT, markersize=0.6 * size)
    for k, mark in enumerate(marks, start=1):
        if mark:
            write(f"μ={mark}", k / 2, -k, xytext=(7, -3), va="center")
    return ax


# %% [markdown]
# Four Fibonacci anyons can fuse to nothing in two ways. These are the two
# states of the qubit in a topological quantum computer.

# %%
tau = Leg(GradedSpace.new(Fibonacci, {"tau": 1}), OUT)
qubit = tenet.to_blocks(SymmetricTensor.zeros([tau] * 4))
assert len(qubit) == 2
fig, axes = plt.subplots(1, 2, figsize=(6.5, 2.6), layout="constrained")
for (splitting, _), ax in zip(qubit, axes):
    tree(splitting, Fibonacci, ax=ax)
plt.show()

# %% [markdown]
# A picture of an impossible tree would look just as convincing, so we get an
# error instead.

# %%
half = SU2Sector(1)
with np.testing.assert_raises_regex(ValueError, "in 0 ways"):
    tree(FusionTree((half, half), half), SU2)

# %% [markdown]
# ## Exercises
#
# 1. Hide one nonzero entry among a million zeros. Does the picture find it?

# %% tags=["hide-cell"]
haystack = np.zeros((1000, 1000))
haystack[617, 283] = 1
large = GradedSpace.new(U1, {0: 1000})
needle = tenet.from_matrices([Leg(large, OUT), Leg(large, IN)], {0: haystack})
picture = blocks(needle).images[0].get_array()
assert np.argwhere(picture).tolist() == [[617 // 5, 283 // 5]]
plt.show()

# %% [markdown]
# 2. Draw the spectrum of the identity, cut down to `max_bond=10`. Where does
#    the line go, and what decides which points are kept?

# %% tags=["hide-cell"]
# Through the points. The first sectors win ties: singlets, then triplets.
tied = tenet.linalg.select_bond(tenet.identity(bond), max_bond=10)
assert tied.bond.degeneracies == (4, 2)
assert spectrum(tied).lines[-1].get_ydata()[0] == 1
plt.show()
