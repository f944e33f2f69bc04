# %% [markdown]
# # Plotting tensors
#
# A [summary](03_display.py) never reads a tensor's entries. To see where the
# weight lies, or where a truncation cuts, we need a picture. `tenet.plot` has
# three: of the blocks, of a spectrum, and of a fusion tree.
#
# ## What the plots share
#
# All need matplotlib. Each draws on the `ax` that it is given, or on a new
# figure, and returns the axes for you to adjust.

# %% tags=["export", "hide-input"] module="tenet.plot.canvas"
"""What the plots share: axes, labels and magnitudes."""

from __future__ import annotations

import collections
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from tenet.blocks.packing import Indices, Matrix, ragged
from tenet.blocks.storage import Blocks, Diagonal
from tenet.display import ACCENT, GREY, counted, name_of
from tenet.extras import require
from tenet.ops.linalg.selection import BondSelection
from tenet.structure.layout import Fused, positions
from tenet.structure.spaces import GradedSpace, SectorList
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector, Symmetry, multiplicity
from tenet.tensor import SymmetricTensor, check_tensor

# %% tags=["export"]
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


# %% [markdown]
# The labels are the difficult part. matplotlib reads text between dollar
# signs as a formula, which `LITERAL` turns off. And a thousand names do not
# fit along an axis, so the largest sectors choose their places first.


# %% tags=["export"]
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


# %% [markdown]
# matplotlib is slow with thousands of lines, but quick with one line that has
# gaps. And it knows only NumPy, so we fetch the entries from their backend.
# Their kind of storage stays, so a diagonal costs only its diagonal.


# %% tags=["export"]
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


# %% [markdown]
# ## The blocks
#
# In the basis of fusion trees a tensor is a block-diagonal matrix, and that is
# what we draw. A matrix may have more rows than the picture has pixels. Each
# pixel then shows the *largest* entry that it covers. An average or a sample
# would hide the one stray entry, or the one NaN, that you are looking for.

# %% tags=["export"] module="tenet.plot.matrices"
"""The picture of a tensor's coupled-sector matrices."""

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


# %% [markdown]
# The colours run from zero to the largest finite entry. NaN and Inf get a
# second image, red where they are and transparent elsewhere. White *seams*
# part the rows and columns of different trees, where there is room.


# %% tags=["export"]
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


# %% [markdown]
# Matrix $i$ reaches from the corner `edges[i]` to the corner `edges[i + 1]`.
# The seams and the labels both take their places from those.


# %% tags=["export"]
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


# %% [markdown]
# On the left are two sites of a spin chain. Spin $\frac12$ can come from a
# bond spin of 0 or 1, so its matrix has two trees on each side, and four
# blocks. On the right is the $R$ of its QR decomposition, triangular in every
# sector.

# %%
import matplotlib.pyplot as plt

import tenet
from tenet import IN, OUT, Leg
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector

bond = GradedSpace.new(
    SU2, {SU2Sector(0): 4, SU2Sector(2): 6, SU2Sector(4): 3, SU2Sector(6): 1}
)
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
theta = SymmetricTensor.random(
    [Leg(bond, OUT), Leg(spin, OUT), Leg(spin, IN), Leg(bond, IN)], seed=0
)
fig, (left, right) = plt.subplots(1, 2, figsize=(8, 3.3), layout="constrained")
blocks(theta, ax=left)
blocks(tenet.linalg.qr(theta)[1], ax=right)
picture = right.images[0].get_array()
assert picture.count() == theta.data.size
assert not np.tril(picture.filled(0), -1).any()
plt.show()

# %% [markdown]
# ## The spectrum
#
# Each sector gets a column, in which its values descend from left to right.
# [One cut](../5_decompositions/07_keep_rule.py) runs through all the columns.
# We call the values *levels*, and first sort them into their columns.

# %% tags=["export"] module="tenet.plot.spectra"
"""The picture of a spectrum, sector by sector."""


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


# %% [markdown]
# A logarithmic axis has no place for an exact zero. We leave a margin under
# the smallest of the other values, and draw the zeros on that floor.


# %% tags=["export"]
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


# %% [markdown]
# Zeros are triangles, so that nobody takes them for small numbers. The more
# points there are, the smaller we draw them. The cut goes halfway, on this
# axis, between the last value kept and the first one dropped.


# %% tags=["export"]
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


# %% [markdown]
# Column $i$ is centred on $x = i$. When names compete for room, the sector
# with the largest value wins.


# %% tags=["export"]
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


# %% [markdown]
# A high power of our tensor has a spectrum that decays like that of a real
# state.

# %%
square = theta @ tenet.adjoint(theta)
state = square @ square @ square
selection = tenet.linalg.select_bond(state / tenet.norm(state), max_bond=30)
ax = spectrum(selection)
above, below, cut = (each.get_ydata() for each in ax.lines)
assert len(above) == selection.reduced_dim
assert above.min() > cut[0] > below.max()
plt.show()

# %% [markdown]
# ## A tree
#
# The keys of `to_blocks` are pairs of [trees](../4_tensors/02_trees.py). A
# tree does not know its symmetry, so we pass that too. It names the sectors,
# and tells us whether the tree can exist.

# %% tags=["export"] module="tenet.plot.trees"
"""The picture of a fusion tree."""


def _fusions(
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
        marks.append(f"μ={vertex}" if ways > 1 else "")
    return leaves, totals, marks


# %% [markdown]
# Leg $k$ starts at $(k, 0)$, and joins the running total at $(k / 2, -k)$. The
# names go beside those points, in a font that shrinks as the tree grows.


# %% tags=["export"]
def _label_tree(
    ax: Axes, leaves: list[str], totals: list[str], marks: list[str]
) -> None:
    """Name the lines, and draw the vertices with their marks."""
    n = len(totals)
    across, down = size_in_points(ax) / (n + 1)
    size = min(max(0.9 * min(across, down), 4), 10)
    font = {"textcoords": "offset points", "fontsize": size, **LITERAL}
    overlap = n > 1 and 0.6 * size * max(map(len, leaves)) > across
    angle = 90 if overlap else 0
    for k, name in enumerate(leaves):
        ax.annotate(name, (k, 0), (0, 4), ha="center", rotation=angle, **font)
    for k, name in enumerate(totals[1:-1], start=1):
        middle = k / 2 + 0.25, -k - 0.5
        ax.annotate(name, middle, (-5, -3), ha="right", va="center", **font)
    root = (n - 1) / 2, -n
    ax.annotate(totals[-1], root, (0, -4), ha="center", va="top", **font)
    steps = np.arange(1, n)
    ax.plot(steps / 2, -steps, "o", color=ACCENT, markersize=0.6 * size)
    for k, mark in enumerate(marks, start=1):
        if mark:
            ax.annotate(mark, (k / 2, -k), (7, -3), va="center", **font)


# %% [markdown]
# The lines are the legs, and the trunk that carries the running total.


# %% tags=["export"]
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
    leaves, totals, marks = _fusions(tree, provider)
    n, names = len(leaves), [name_of(provider, c) for c in leaves]
    spare = 1 + 0.08 * max(map(len, names))  # inches for the labels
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
    total_names = [name_of(provider, c) for c in totals]
    _label_tree(ax, names if tree.uncoupled else [], total_names, marks)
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
