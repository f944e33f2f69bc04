# Exported from notebooks/7_jax/01_stacks.py
"""The blocks of a JAX buffer as a few stacks of zero-padded sheets."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import jax
import numpy as np
from jax import lax

from tenet.backends.jax.sparse import (
    Shuffle,
    shuffle,
)
from tenet.blocks.packing import Array, Indices, Packing

Extents: TypeAlias = Sequence[tuple[int, ...]]

# Multiply-adds that are worth wasting, to have one stack less to compile.
FREE_WASTE = 150_000


class Stack(NamedTuple):
    """Some blocks, and for each its sheet and its corner on that sheet."""

    members: list[int]
    sheets: Indices
    corners: Indices

    def seen(self, *axes: int) -> Stack:
        """The same stack, for the matrices that span these two extents."""
        return self._replace(corners=self.corners[:, axes])


def one_each(members: list[int], _: Extents = ()) -> Stack:
    """A sheet for every block."""
    count = len(members)
    return Stack(members, np.arange(count), np.zeros((count, 3), int))


def first_fit(members: list[int], extents: Extents) -> Stack:
    """Blocks side by side, on sheets that just hold the largest."""
    sizes, stack = np.array([extents[i] for i in members]), one_each(members)
    limit, filled, count = sizes.max(0), np.zeros_like(sizes), 1
    for i, size in enumerate(sizes):
        sheet = (filled[:count] + size <= limit).all(1).argmax()
        stack.sheets[i], stack.corners[i] = sheet, filled[sheet]
        filled[sheet] += size
        count = max(count, sheet + 2)  # the last sheet is always blank
    return stack


def equal(keys: Sequence[object]) -> list[list[int]]:
    """The positions of equal keys."""
    groups: dict[object, list[int]] = {}
    for i, key in enumerate(keys):
        groups.setdefault(key, []).append(i)
    return list(groups.values())


def arrange(
    extents: Extents, place: Callable[[list[int], Extents], Stack] = first_fit
) -> list[Stack]:
    """Stacks for jobs whose cost is the product of their three extents."""

    def padded(stack: Stack) -> int:
        sheet = np.max([extents[i] for i in stack.members], 0)
        return int((stack.sheets.max() + 1) * sheet.prod())

    costs = list(map(math.prod, extents))
    stacks: list[Stack] = []
    for jobs in sorted(equal(extents), key=lambda x: -costs[x[0]]):
        if not costs[jobs[0]]:
            break
        if stacks:
            joined = place(stacks[-1].members + jobs, extents)
            added = padded(joined) - padded(stacks[-1])
            if added <= 1.2 * len(jobs) * costs[jobs[0]] + FREE_WASTE:
                stacks[-1] = joined
                continue
        stacks.append(one_each(jobs))
    return stacks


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
        in_buffer.append(np.arange(span.start, span.stop))
        in_stack.append(
            first + width * np.arange(rows)[:, None] + np.arange(cols)
        )
    return np.concatenate(in_buffer), np.concatenate(in_stack, axis=None)


def to_stack(flat: Array, packing: Packing, stack: Stack) -> Array:
    """An array of shape (sheets, rows, cols)."""
    ends = stack.corners[:, :2] + [packing.shapes[i] for i in stack.members]
    shape = int(stack.sheets.max()) + 1, *ends.max(0).tolist()
    sizes = flat.size, math.prod(shape)
    by = Shuffle(*locate(packing, stack, shape), None, sizes)
    return lax.reshape(shuffle(flat, by), shape)


def from_stacks(
    arrays: Sequence[Array], packing: Packing, stacks: Sequence[Stack]
) -> Array:
    """The buffer whose blocks start at the corners; absent ones are zero."""
    sources, targets, start = [], [], 0
    for array, stack in zip(arrays, stacks):
        in_buffer, in_stack = locate(packing, stack, array.shape)
        sources.append(start + in_stack)
        targets.append(in_buffer)
        start += array.size
    flat = lax.concatenate([lax.reshape(x, (x.size,)) for x in arrays], 0)
    sizes = start, packing.size
    return shuffle(
        flat,
        Shuffle(np.concatenate(sources), np.concatenate(targets), None, sizes),
    )


def times(a: Array, b: Array) -> Array:
    """``a @ b`` for stacks, at full precision on accelerators too."""
    return lax.batch_matmul(a, b, precision=lax.Precision.HIGHEST)


def dagger(a: Array) -> Array:
    a = lax.transpose(a, (0, 2, 1))
    return lax.conj(a) if a.dtype.kind == "c" else a


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """NumPy's promotion rules, and products at full precision."""
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        yield
