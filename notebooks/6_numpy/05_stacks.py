# %% [markdown]
# # Small blocks in stacks
#
# For a 4 x 4 block, calling NumPy takes longer than the arithmetic. JAX has
# the same trouble on a larger scale, since it compiles each call. Both would
# rather have a single batch of equally sized matrices: a *stack* of *sheets*.
#
# Padding each block with zeros gives one. But most blocks are far smaller than
# the largest, so we may also lay several along the diagonal of one sheet.
# Products of block-diagonal matrices are block diagonal.
#
# A job has three *extents*: the rows and columns of its block, and the inner
# dimension of the product or factorization. All the matrices of one job share
# a sheet number, and each spans two of the extents.

# %% tags=["export", "hide-input"] module="tenet.blocks.stacks"
"""Plans for laying blocks on a few stacks of zero-padded sheets."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.blocks.packing import Indices, Packing

# %% tags=["export"]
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


# %% [markdown]
# ## Choosing the sheets
#
# This is bin packing, for which the usual advice is good enough: take the
# largest first, and put each on the first sheet with room.


# %% tags=["export"]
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


# %% [markdown]
# The zeros still cost time, so we start a new stack when they would waste more
# multiply-adds than a stack is worth. The default suits JAX.


# %% tags=["export"]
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


# %% [markdown]
# ## From the buffer and back
#
# Two tables say where each entry lies in the buffer, and where in the stack.
# They serve for both directions.


# %% tags=["export"]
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


# %% [markdown]
# Twenty-five blocks with a bell-shaped range of sizes fit on a few sheets of
# one stack, and one product squares them all.

# %%
sizes = [1 + int(26 * math.exp(-((k / 6) ** 2))) for k in range(-12, 13)]
packing = Packing([(n, n) for n in sizes])
(stack,) = arrange([(n, n, n) for n in sizes])
flat = np.arange(1.0, 1 + packing.size)

sheets = np.zeros(stack_shape(packing, stack))
in_buffer, in_stack = locate(packing, stack, sheets.shape)
sheets.flat[in_stack] = flat[in_buffer]
squares = np.empty_like(flat)
squares[in_buffer] = (sheets @ sheets).flat[in_stack]

assert len(sheets) <= 12
for a, square in zip(packing.split(flat), packing.split(squares)):
    assert np.allclose(square, a @ a)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, axes = plt.subplots(2, 6, figsize=(6, 2.2), layout="constrained")
for ax in axes.flat:
    ax.set(xticks=[], yticks=[], visible=False)
for ax, sheet in zip(axes.flat, sheets):
    ax.imshow(sheet != 0, cmap="Blues", vmin=0, vmax=1.5)
    ax.set_visible(True)
plt.show()
