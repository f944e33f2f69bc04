# Exported from notebooks/6_numpy/05_stacks.py
"""Plans for laying blocks on a few stacks of zero-padded sheets."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.blocks.packing import Indices, Packing

Extents: TypeAlias = Sequence[tuple[int, ...]]
ROWS, COLS, INNER = range(3)


class Stack(NamedTuple):
    """Some blocks, and for each its sheet and its corner on that sheet."""

    members: list[int]
    sheets: Indices
    corners: Indices

    def spanning(self, *axes: int) -> Stack:
        """The same stack, for the matrices that span these two extents."""
        return self._replace(corners=self.corners[:, axes])


def one_per_sheet(members: list[int], _: Extents = ()) -> Stack:
    """A sheet for every block."""
    count = len(members)
    return Stack(members, np.arange(count), np.zeros((count, 3), int))


def _first_fit(members: list[int], extents: Extents) -> Stack:
    """Blocks side by side, on sheets that just hold the largest."""
    stack = one_per_sheet(members)
    sizes = np.array([extents[i] for i in members])
    limit, filled, count = sizes.max(0), np.zeros_like(sizes), 1
    for i, size in enumerate(sizes):
        sheet = (filled[:count] + size <= limit).all(1).argmax()
        stack.sheets[i], stack.corners[i] = sheet, filled[sheet]
        filled[sheet] += size
        count = max(count, sheet + 2)  # the last sheet is always blank
    return stack


def group_equal(keys: Sequence[Hashable]) -> list[list[int]]:
    """The positions of equal keys."""
    groups: dict[Hashable, list[int]] = {}
    for i, key in enumerate(keys):
        groups.setdefault(key, []).append(i)
    return list(groups.values())


def arrange(
    extents: Extents,
    place: Callable[[list[int], Extents], Stack] = _first_fit,
    free_waste: int = 150_000,
) -> list[Stack]:
    """Stacks for the jobs whose cost, the product of the extents, is not 0."""

    def padded_cost(stack: Stack) -> int:
        """The cost of all the sheets, zeros included."""
        sheet = map(max, zip(*[extents[i] for i in stack.members]))
        return (int(stack.sheets.max()) + 1) * math.prod(map(int, sheet))

    costs = list(map(math.prod, extents))
    stacks: list[Stack] = []
    for jobs in sorted(group_equal(extents), key=lambda x: -costs[x[0]]):
        if not costs[jobs[0]]:
            break
        if stacks:
            joined = place(stacks[-1].members + jobs, extents)
            added = padded_cost(joined) - padded_cost(stacks[-1])
            if added <= 1.2 * len(jobs) * costs[jobs[0]] + free_waste:
                stacks[-1] = joined
                continue
        stacks.append(one_per_sheet(jobs))
    return stacks


def stack_shape(packing: Packing, stack: Stack) -> tuple[int, ...]:
    """The sheets, rows and columns that just hold the blocks."""
    ends = stack.corners[:, :2] + [packing.shapes[i] for i in stack.members]
    return int(stack.sheets.max()) + 1, *ends.max(0).tolist()


def locate(
    packing: Packing, stack: Stack, shape: Sequence[int]
) -> tuple[Indices, Indices]:
    """Each entry's place in the buffer, and in a stack of that shape."""
    _, height, width = shape
    tops, lefts = stack.corners.T[:2]
    firsts = (stack.sheets * height + tops) * width + lefts
    in_buffer, in_stack = [], []
    for block, first in zip(stack.members, firsts):
        span, (rows, cols) = packing.parts[block]
        row_starts = first + width * np.arange(rows)
        in_buffer.append(np.arange(span.start, span.stop))
        in_stack.append(row_starts[:, None] + np.arange(cols))
    return np.concatenate(in_buffer), np.concatenate(in_stack, axis=None)
