# Exported from notebooks/8_edges/04_plot.py
"""The picture of a fusion tree."""

from __future__ import annotations

import numpy as np

from tenet.display import ACCENT, counted, name_of
from tenet.plot.canvas import LITERAL, Axes, axes_for, size_in_points, strokes
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector, Symmetry, multiplicity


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
