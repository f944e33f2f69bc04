# Exported from notebooks/4_tensors/02_trees.py
"""Tables of small integers, with one row per basis state."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from tenet import limits
from tenet.blocks.packing import Indices, ragged
from tenet.symmetry.protocol import Sector


class Numbering(dict[Sector, int]):
    """Numbers for sectors in order of first sight; `names` inverts it."""

    def __init__(self) -> None:
        """Start with no sectors."""
        self.names: list[Sector] = []

    def __missing__(self, sector: Sector) -> int:
        """Give a new sector the next number."""
        self[sector] = number = len(self.names)
        self.names.append(sector)
        return number


def row_codes(table: Indices) -> Indices:
    """One integer per row, equal exactly where the rows are."""
    radices = (table.max(axis=0, initial=0) + 1).tolist()
    if math.prod(radices) < 2**62:
        # Unlike `@`, this widens narrow integers without copying the table.
        values = np.cumprod([1, *radices])[:-1]
        codes: Indices = np.einsum("ij,j", table, values)
        return codes
    half = table.shape[1] // 2
    halves = table[:, :half], table[:, half:]
    return row_codes(np.stack([distinct(part)[1] for part in halves], axis=1))


def distinct(table: Indices) -> tuple[Indices, Indices]:
    """The distinct rows, and which of them each row is."""
    codes = row_codes(table)
    _, first, which = np.unique(codes, return_index=True, return_inverse=True)
    return table[first], which


def find_rows(rows: Indices, table: Indices) -> Indices:
    """Where in `table` each of `rows` stands; all must be there."""
    codes = row_codes(np.concatenate([table, rows]))
    order = codes[: len(table)].argsort()
    return order[codes[order].searchsorted(codes[len(table) :])]


def check_trees(count: int) -> None:
    """Refuse to list more fusion trees than the limit allows."""
    limits.check_limit(count, "MAX_TREES", "fusion trees")


def branch(kinds: Indices, counts: Sequence[int]) -> tuple[Indices, Indices]:
    """Pair each row with every option of its kind.

    Kind k has ``counts[k]`` options, numbered on from the previous kind's.
    """
    sizes = np.array(counts, np.intp)
    check_trees(int(sizes[kinds].sum()))
    row, option = ragged(sizes[kinds])
    return row, option + (sizes.cumsum() - sizes)[kinds][row]
