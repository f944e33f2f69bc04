# Exported from notebooks/7_jax/01_stacks.py
"""The blocks of a JAX buffer as a few zero-padded stacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense.jax_shuffle import (
    Shuffle,
    shuffle,
)
from tenet.dense.packing import Array, Indices, Matrix, Packing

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
