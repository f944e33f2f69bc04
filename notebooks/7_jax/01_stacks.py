# %% [markdown]
# # Many blocks, few operations
#
# JAX records a Python function as a graph and compiles it. A loop over forty
# blocks records forty copies of its body, and the compiler spends several
# milliseconds on each operation of each copy. So this part has one rule: *the
# number of operations must not grow with the number of blocks*.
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

# %% tags=["export", "hide-input"] module="tenet.dense.jax_shuffle"
"""A constant sparse matrix as a JAX primitive."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.dense.packing import Array, Indices, Matrix, Packing, ragged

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

    def evaluate(self, flat: Array) -> Array:
        counts = np.bincount(self.targets, minlength=self.sizes[1])
        layers = counts.max(initial=0)
        if (
            not 0 < layers * counts.size <= 4 * len(self.targets) + LONG_RUN
            or layers > 8
        ):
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
# For the arithmetic we pad blocks with zeros to one shape, and treat the stack
# as a batch. Zeros do no harm to a matrix product, nor to the derivative rules
# of the next chapter. They do cost time, so we start a new stack when padding
# would waste too much. Only LAPACK must not see padding; for it we stack
# blocks of exactly equal shape.

# %% tags=["export"] module="tenet.dense.jax_stacks"
"""The blocks of a JAX buffer as a few zero-padded stacks."""

Groups: TypeAlias = list[list[int]]

# Multiply-adds that are worth wasting, to have one stack less to compile.
FREE_WASTE = 60_000


def similar(extents: Sequence[tuple[int, ...]]) -> Groups:
    """Group jobs whose cost is the product of their extents.

    Equal jobs stay together, in the order of `equal`.
    """
    groups: Groups = []
    for jobs in sorted(
        equal(extents), key=lambda x: -math.prod(extents[x[0]])
    ):
        joined = [extents[i] for i in (groups[-1] + jobs if groups else [])]
        padded = len(joined) * math.prod(map(max, zip(*joined)))
        if groups and padded <= 1.2 * sum(map(math.prod, joined)) + FREE_WASTE:
            groups[-1] += jobs
        else:
            groups.append(jobs)
    return groups


def equal(keys: Sequence[object]) -> Groups:
    """Group equal keys."""
    groups: dict[object, list[int]] = {}
    for i, key in enumerate(keys):
        groups.setdefault(key, []).append(i)
    return list(groups.values())


def locate(packing: Packing, group: list[int]) -> tuple[Indices, Matrix]:
    """Each stacked entry's place in the buffer, and whether it has one."""
    table = [(packing.parts[i][0].start, *packing.shapes[i]) for i in group]
    start, rows, cols = np.array(table).T[:, :, None, None]
    i, j = np.ogrid[: rows.max(), : cols.max()]
    return start + i * cols + j, (i < rows) & (j < cols)


def to_stacks(flat: Array, packing: Packing, groups: Groups) -> list[Array]:
    """One array of shape (blocks, rows, cols) for each group."""
    stacks = []
    for group in groups:
        places, used = locate(packing, group)
        by = Shuffle(
            places[used], np.flatnonzero(used), None, (flat.size, used.size)
        )
        stacks.append(lax.reshape(shuffle(flat, by), used.shape))
    return stacks


def from_stacks(
    stacks: Sequence[Array], packing: Packing, groups: Groups
) -> Array:
    """The buffer whose blocks are the top left corners of the stacks."""
    sources, targets, start = [], [], 0
    for stack, group in zip(stacks, groups):
        places, used = locate(packing, group)
        sources.append(
            start + np.ravel_multi_index(used.nonzero(), stack.shape)
        )
        targets.append(places[used])
        start += stack.size
    flat = lax.concatenate([lax.reshape(x, (x.size,)) for x in stacks], 0)
    sizes = start, packing.size
    return shuffle(
        flat,
        Shuffle(np.concatenate(sources), np.concatenate(targets), None, sizes),
    )


def in_turn(kernel: Any, calls: Sequence[Sequence[Array]]) -> list[Any]:
    """``[kernel(*stacks) for stacks in calls]``, for kernels that use LAPACK.

    JAX's LAPACK waits, on its thread pool, for work that it gives to that
    pool, so two batches at once can deadlock. Hence a sizeable batch runs
    one matrix at a time, and, for the sake of `vmap`, each call waits for
    the one before.
    """
    results: list[Any] = []
    for first, *others in calls:
        if results and results[-1][0].size:
            token = lax.stop_gradient(results[-1][0][0, 0, 0]).real
            first = first + 0 * jnp.where(jnp.isfinite(token), token, 0)
        stacks = first, *others
        if len(first) > 1 and first.size * max(first.shape[1:]) > 8000:
            found = lax.map(lambda x: kernel(*x), [x[:, None] for x in stacks])
            results.append([x[:, 0] for x in found])
        else:
            results.append(kernel(*stacks))
    return results


def times(a: Array, b: Array) -> Array:
    """``a @ b`` for stacks, at full precision on accelerators too."""
    return lax.batch_matmul(a, b, precision=lax.Precision.HIGHEST)


def dagger(a: Array) -> Array:
    a = lax.transpose(a, (0, 2, 1))
    return lax.conj(a) if a.dtype.kind == "c" else a


# %% [markdown]
# Sixty blocks with a bell-shaped range of sizes fall into a few stacks,
# at the price of less than twice the arithmetic.

# %%
sizes = [1 + int(60 * math.exp(-((k / 12) ** 2))) for k in range(-30, 30)]
packing = Packing([(n, n) for n in sizes])
groups = similar([(n, n, n) for n in sizes])
flat = jnp.arange(float(packing.size))
stacks = jax.jit(lambda x: to_stacks(x, packing, groups))(flat)
assert len(stacks) <= 8
assert sum(x.size * x.shape[1] for x in stacks) < 2 * packing.work
assert np.array_equal(from_stacks(stacks, packing, groups), flat)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
for k, (group, stack) in enumerate(zip(groups, stacks)):
    ax.bar(group, stack.shape[1], color=f"C{k}", alpha=0.3)
    ax.bar(group, [sizes[i] for i in group], color=f"C{k}")
ax.set(xlabel="block", ylabel="size, and padded size")
plt.show()
