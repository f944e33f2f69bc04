# Exported from notebooks/8_edges/03_display.py
"""Summaries in HTML, which Jupyter shows. None reads a tensor's entries."""

from __future__ import annotations

import collections
import heapq
from html import escape
from typing import NamedTuple

from tenet.backends.registry import common_backend, owner_of
from tenet.errors import CapabilityError
from tenet.ops.linalg.selection import BondSelection
from tenet.structure.legs import Leg
from tenet.structure.spaces import GradedSpace
from tenet.symmetry.protocol import Sector, Symmetry
from tenet.tensor import SymmetricTensor

MAX_CHIPS, MAX_LEGS_SHOWN = 10, 10
ACCENT, GREY = "#3a86d4", "#8c8c8c"  # both show on white and on black


def _shorten(text: str, width: int) -> str:
    """One printable line of at most `width` characters."""
    if len(text) > width:
        text = text[: width // 2] + "…" + text[-((width - 1) // 2) :]
    return "".join(x if x.isprintable() else " " for x in text)


def name_of(provider: Symmetry, sector: Sector) -> str:
    """A sector's name, short enough for a label."""
    return _shorten(str(provider.describe(sector)), 24)


def counted(count: int, one: str, many: str = "") -> str:
    """A number and its noun, as in '1 leg' or '2 legs'."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


class _Chip(NamedTuple):
    """A sector, a note on it, and a bar of length ``size / whole``."""

    sector: Sector
    note: str
    size: int
    whole: int


def _chips(provider: Symmetry, every: list[_Chip], lead: str = "") -> str:
    """The largest chips, sorted by sector, after the HTML `lead`."""
    largest = heapq.nlargest(MAX_CHIPS, every, key=lambda chip: chip.size)
    parts = [
        '<span style="padding:0 .45em 2px;border-radius:3px;background:'
        f"linear-gradient({ACCENT},{ACCENT}) 0 100%/{size / whole:.0%} 2px "
        f'no-repeat #8882">{escape(name_of(provider, sector))}: '
        f"<b>{escape(note)}</b></span>"
        for sector, note, size, whole in sorted(largest)
    ]
    if rest := len(every) - len(largest):
        parts.append(f"<span>and {rest:,} more</span>")
    style = "display:flex;flex-wrap:wrap;gap:3px;margin:1px 0 3px"
    return f'<div style="{style}">{lead}{" ".join(parts)}</div>'


def _line(title: str, *facts: str) -> str:
    """A bold title, and those of the facts that are not empty."""
    text = escape(" · ".join(filter(None, facts)))
    heading = f"<b>{escape(title)}</b> " if title else ""
    return f'<div style="margin-right:6px">{heading}{text}</div>'


def _card(title: str, provider: Symmetry, facts: list[str], body: str) -> str:
    """A frame around a line of facts and the HTML `body`."""
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="font:13px/1.5 '
        "system-ui,sans-serif;text-align:left;overflow-wrap:anywhere;"
        'padding:2px 0 2px 8px;border-left:3px solid #8886">'
        f"{_line(title, _shorten(repr(provider), 60), *facts)}{body}</div>"
    )


def _dimension(space: GradedSpace) -> str:
    """The dimension in words, or nothing if the symmetry has none."""
    try:
        dim = space.dim
    except CapabilityError:  # a symmetry under construction can be shown too
        return ""
    return f"dim {dim:,}" if isinstance(dim, int) else f"dim {dim:,.6g}"


def _space_facts(space: GradedSpace) -> list[str]:
    """The dimension, and the number of sectors if some have no chip."""
    count = len(space.degeneracies)
    sectors = f"{count:,} sectors" if count > MAX_CHIPS else ""
    return [_dimension(space), sectors]


def _space_chips(space: GradedSpace, lead: str = "") -> str:
    """Chips for the degeneracies, after the HTML `lead`."""
    most = max(space.degeneracies, default=0)
    every = [_Chip(c, f"{m:,}", m, most) for c, m in space.sectors]
    return _chips(space.provider, every, lead)


def _leg_facts(leg: Leg) -> list[str]:
    """The side, whether the leg is dual, and the facts of its space."""
    side = f"{leg.side.name}, dual" if leg.dual else leg.side.name
    return [side, *_space_facts(leg.space)]


def space_html(space: GradedSpace) -> str:
    """A space's dimension, and the degeneracies of its largest sectors.

    Examples
    --------
    >>> "dim 3" in space_html(GradedSpace.new(U1, {0: 2, 1: 1}))
    True
    """
    facts = _space_facts(space)
    return _card("GradedSpace", space.provider, facts, _space_chips(space))


def leg_html(leg: Leg) -> str:
    """As `space_html`, with the side and whether the leg is dual."""
    space = leg.space
    return _card("Leg", space.provider, _leg_facts(leg), _space_chips(space))


def contents(t: SymmetricTensor) -> list[str]:
    """The type and number of the entries, whatever stands in for them."""
    data, size = t.blocks.array, t.structure.packing.size
    kind = getattr(data, "dtype", "no data")
    facts = [str(kind), counted(size, "entry", "entries")]
    if batch := getattr(data, "shape", ())[:-1]:
        facts.append("batch of " + " × ".join(map(str, batch)))
    if (backend := owner_of(data)) and backend is not common_backend():
        facts.append("traced" if backend.is_traced(data) else backend.name)
    return facts


def tensor_html(t: SymmetricTensor) -> str:
    """A tensor's legs, and folded away, the shapes of its matrices."""
    body = "".join(
        _space_chips(leg.space, _line(f"axis {axis}", *_leg_facts(leg)))
        for axis, leg in enumerate(t.legs[:MAX_LEGS_SHOWN])
    )
    if t.ndim > MAX_LEGS_SHOWN:
        body += _line(
            "", "and " + counted(t.ndim - MAX_LEGS_SHOWN, "more leg")
        )
    sectors, shapes = t.structure.labels.sectors, t.structure.packing.shapes
    most = max(m * n for m, n in shapes)
    every = [
        _Chip(c, f"{m:,} × {n:,}", m * n, most)
        for c, (m, n) in zip(sectors, shapes)
    ]
    if every:
        body += (
            '<details><summary style="display:list-item;cursor:pointer">'
            f"{counted(len(every), 'matrix', 'matrices')}</summary>"
            f"{_chips(t.provider, every)}</details>"
        )
    else:
        body += _line("", "no blocks: the symmetry allows only zero")
    facts = [counted(t.ndim, "leg"), *contents(t)]
    return _card("SymmetricTensor", t.provider, facts, body)


def selection_html(selection: BondSelection) -> str:
    """How much of each sector a truncation kept, and where it cut."""
    bond, kept, dropped = selection.bond, selection.kept, selection.discarded
    totals = collections.Counter(c for _, c, _ in kept + dropped)
    every = []
    for c, total in sorted(totals.items()):
        rank = bond.degeneracy(c)
        every.append(_Chip(c, f"{rank:,} of {total:,}", rank, total))
    limit, scale = selection.max_bond, selection.scale
    facts = [
        _dimension(bond) + (f" (max_bond {limit:,})" if limit else ""),
        f"kept {len(kept):,} of {counted(totals.total(), 'multiplet')}",
    ]
    cut = _line(
        "",
        f"discarded weight {selection.discarded_weight:.3g}",
        f"smallest kept {kept[-1][0]:.3g}",
        f"largest dropped {dropped[0][0]:.3g}" if dropped else "",
        f"rescaled by {scale:.6g}" if scale != 1 else "",
    )
    body = _chips(bond.provider, every) + cut
    return _card("BondSelection", bond.provider, facts, body)
