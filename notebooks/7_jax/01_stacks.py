# %% [markdown]
# # Many blocks, few operations
#
# JAX records a Python function as a graph and compiles it. A loop over forty
# blocks records forty copies of its body, and the compiler spends several
# milliseconds on each operation of each copy. So this part has one aim: *to
# keep the number of operations from growing with the number of blocks*.
#
# ## One operation for every rearrangement
#
# A leg move, an adjoint and the cutting out of blocks are all constant sparse
# matrices acting on the buffer. If each row has few entries, applying one is
# a *gather*: look up, weigh, add.
#
# Reverse-mode differentiation applies the transposed matrix. Left to itself,
# JAX would transpose a gather into a scatter, which is slow to run and takes
# three operations. But we know that the transpose is just another gather, and
# we can say so by declaring a JAX *primitive* of our own.
#
# A row with several entries takes one gather for each, which we call layers.
# Two cases are better served otherwise: long runs of neighbouring entries are
# plain slices, and a matrix with very uneven rows is a scatter after all.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.sparse"
"""A constant sparse matrix as a JAX primitive."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.blocks.packing import Array, Indices, Matrix, Packing, ragged

# %% tags=["export"]
ALONG_VECTOR = lax.GatherDimensionNumbers((), (0,), (0,))
LONG_RUN = 2048  # entries for which a slice is worth an operation of its own


class Shuffle:
    """``out[targets] += weights * flat[sources]``; `sizes` are in and out."""

    def __init__(
        self,
        sources: Indices,
        targets: Indices,
        weights: Matrix | None,
        sizes: tuple[int, int],
    ) -> None:
        self.sources, self.targets = sources, targets
        self.weights, self.sizes = weights, sizes

    @functools.cached_property
    def transposed(self) -> Shuffle:
        return Shuffle(
            self.targets, self.sources, self.weights, self.sizes[::-1]
        )

    @property
    def is_a_few_slices(self) -> bool:
        jumps = (np.diff(self.sources) != 1) | (np.diff(self.targets) != 1)
        return 2 * int(jumps.sum()) < min(self.sizes[1] // LONG_RUN, 32)

    def evaluate(self, flat: Array) -> Array:
        counts = np.bincount(self.targets, minlength=self.sizes[1])
        layers = counts.max(initial=0)
        dense = layers * counts.size <= 4 * len(self.targets) + LONG_RUN
        if not (0 < layers <= 8 and (dense or self.is_a_few_slices)):
            zeros = jnp.zeros_like(flat, shape=self.sizes[1])
            links = np.arange(len(self.targets))
            return zeros.at[self.targets].add(self.gather(flat, links))
        # Layer k holds the k-th link of every target, or -1.
        table = np.full((layers, counts.size), -1)
        if layers == 1:
            table[0, self.targets] = np.arange(len(self.targets))
        else:
            table[ragged(counts)[::-1]] = self.targets.argsort(kind="stable")
        return functools.reduce(lax.add, [self.gather(flat, x) for x in table])

    def gather(self, flat: Array, links: Indices) -> Array:
        """The term of each link; zero where it is -1."""
        if not (flat.size and links.size and links.max() >= 0):
            return jnp.zeros_like(flat, shape=links.size)
        index = np.where(links < 0, -2, self.sources[links])
        cuts = [
            0,
            *np.flatnonzero(np.diff(index) != (index[1:] >= 0)) + 1,
            len(index),
        ]
        if len(cuts) <= 2 + min(len(index) // LONG_RUN, 32):
            terms = lax.concatenate(
                [
                    jnp.zeros_like(flat, shape=stop - start)
                    if index[start] < 0
                    else lax.slice(flat, [index[start]], [index[stop - 1] + 1])
                    for start, stop in itertools.pairwise(cuts)
                ],
                0,
            )
        else:
            where = index.clip(0).astype(
                np.int32 if flat.size < 2**31 else int
            )[:, None]
            terms = lax.gather(
                flat, where, ALONG_VECTOR, (1,), mode="promise_in_bounds"
            )
            if links.min() < 0:
                terms = lax.select(links >= 0, terms, lax.full_like(terms, 0))
        if self.weights is None:
            return terms
        return terms * self.weights[links].astype(flat.dtype)


# %% [markdown]
# A primitive must tell JAX its result's shape, how to compile it, and how it
# behaves under each transformation. For a linear one, the transpose settles
# all derivatives of all orders.

# %% tags=["export"]
shuffle_p = Primitive("tenet_shuffle")


def shuffle(flat: Array, by: Shuffle) -> Array:
    """Apply a sparse matrix to a vector."""
    return shuffle_p.bind(flat, by=by)


def evaluate(flat: Array, *, by: Shuffle) -> Array:
    return by.evaluate(flat)


def batched(args: Any, axes: Any, *, by: Shuffle) -> tuple[Array, int]:
    return jax.vmap(by.evaluate, axes[0])(args[0]), 0


shuffle_p.def_impl(evaluate)
shuffle_p.def_abstract_eval(lambda x, *, by: x.update(shape=by.sizes[1:]))
mlir.register_lowering(shuffle_p, mlir.lower_fun(evaluate, False))
batching.primitive_batchers[shuffle_p] = batched
ad.deflinear2(shuffle_p, lambda y, _, *, by: [shuffle(y, by.transposed)])

# %%
jax.config.update("jax_enable_x64", True)

sources, targets = np.array([[2, 0, 1], [0, 0, 3]])
by = Shuffle(sources, targets, np.array([10.0, 20, 30]), sizes=(3, 4))
matrix = np.array([[20, 0, 10], [0, 0, 0], [0, 0, 0], [0, 30, 0]])
x = jnp.arange(3.0)
assert np.array_equal(shuffle(x, by), matrix @ x)
assert np.array_equal(jax.jacrev(shuffle)(x, by), matrix)

gradient = jax.jit(jax.grad(lambda x: (shuffle(x, by) ** 2).sum()))
assert "scatter" not in gradient.lower(x).as_text()

# %% [markdown]
# ## Stacks
#
# For the arithmetic we want a single batch of equally sized matrices: a
# *stack* of *sheets*. Padding each block with zeros would do, but most blocks
# are far smaller than the largest. So we lay several along the diagonal of one
# sheet. Products of block-diagonal matrices are block diagonal, and so is
# everything in the derivative rules of the next chapter.
#
# A job has three *extents*: the rows and columns of its block, and the inner
# dimension of the product or factorization. All the matrices of one job share
# a sheet number, and each spans two of the extents.
#
# Choosing the sheets is bin packing, for which the usual advice is good
# enough: take the largest first, and put each on the first sheet with room.
# The zeros still cost time, so we start a new stack when they would waste too
# much.

# %% tags=["export"] module="tenet.backends.jax.stacks"
"""The blocks of a JAX buffer as a few stacks of zero-padded sheets."""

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


# %% [markdown]
# Cutting the stacks out of a buffer is a shuffle, and so is the way back.


# %% tags=["export"]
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


# %% [markdown]
# JAX has global settings that change what a line means. A user may forbid
# mixing types or ranks, and a GPU by default multiplies with a third of the
# digits. Those choices are for the user's own code, so every kernel of ours is
# traced under fixed ones.


# %% tags=["export"]
@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """NumPy's promotion rules, and products at full precision."""
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        yield


# %% [markdown]
# Twenty-five blocks with a bell-shaped range of sizes fit on a few sheets of
# one stack.

# %%
sizes = [1 + int(26 * math.exp(-((k / 6) ** 2))) for k in range(-12, 13)]
packing = Packing([(n, n) for n in sizes])
(stack,) = arrange([(n, n, n) for n in sizes])
flat = jnp.arange(1.0, 1 + packing.size)
sheets = to_stack(flat, packing, stack)
assert len(sheets) <= 12
assert np.array_equal(from_stacks([sheets], packing, [stack]), flat)
squares = packing.split(from_stacks([sheets @ sheets], packing, [stack]))
assert all(map(np.allclose, squares, [a @ a for a in packing.split(flat)]))

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, axes = plt.subplots(2, 6, figsize=(6, 2.2), layout="constrained")
for ax in axes.flat:
    ax.set(xticks=[], yticks=[], visible=False)
for ax, sheet in zip(axes.flat, sheets):
    ax.imshow(sheet != 0, cmap="Blues", vmin=0, vmax=1.5)
    ax.set_visible(True)
plt.show()
