# Exported from notebooks/7_jax/04_spectral.py
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.dense.backend import FACTORS, Job, Ranks, results_of
from tenet.dense.jax_factorize import (
    factorize_p,
)
from tenet.dense.jax_rules import Columns, eigh_tangents, svd_tangents
from tenet.dense.jax_stacks import (
    Stack,
    arrange,
    from_stacks,
    to_stack,
)
from tenet.dense.packing import Array, Packing, ragged


@functools.lru_cache(maxsize=64)
def stacks_of(packing: Packing) -> list[Stack]:
    return arrange([(m, n, min(m, n)) for m, n in packing.shapes])


def columns_of(stack: Stack, packing: Packing, ranks: Ranks) -> Columns:
    rows, cols = np.array(packing.shapes)[stack.members].T
    member, index = ragged(np.minimum(rows, cols))
    where = stack.sheets[member], stack.corners[member, 2] + index
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def on_sheets(flat: Array, job: Job, ranks: Ranks) -> Any:
    """For each stack, the whole factors, and the values as rows."""
    name, packing, _ = job
    buffers, results = factorize_p.bind(flat, job=job), []
    for stack in stacks_of(packing):
        factors = []
        for axes, buffer, (own, _) in zip(
            FACTORS[name], buffers, results_of(job, flat.dtype)
        ):
            if axes == (2, 2):
                row = stack._replace(
                    corners=stack.corners[:, 1:] * np.arange(2)
                )
                values = to_stack(buffer, own, row)
                factors.append(as_matrices(values, flat.dtype))
            else:
                factors.append(to_stack(buffer, own, stack.seen(*axes)))
        results.append((tuple(factors), values[:, 0]))
    return results


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices, of a type that can hold any tangent."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


@on_sheets.defjvp
def on_sheets_jvp(job: Job, ranks: Ranks, primals: Any, tangents: Any) -> Any:
    name, packing, _ = job
    results, found = on_sheets(primals[0], job, ranks), []
    rule: Any = svd_tangents if name == "svd" else eigh_tangents
    for (factors, values), stack in zip(results, stacks_of(packing)):
        da = to_stack(tangents[0], packing, stack)
        columns = columns_of(stack, packing, ranks)
        # The rules use `values` only to solve equations in the matrices.
        changes = rule(factors, lax.stop_gradient(values), da, columns)
        found.append((changes, jnp.zeros_like(values)))
    return results, found


def truncated(flat: Array, job: Job, ranks: Ranks | None) -> list[Array]:
    name, packing, _ = job
    if not flat.size:
        return [flat] * len(FACTORS[name])
    ranks = ranks or tuple(map(min, packing.shapes))
    extents = (*zip(*packing.shapes), ranks)
    factors = zip(*[x for x, _ in on_sheets(flat, job, ranks)])
    return [
        from_stacks(
            arrays,
            Packing(zip(extents[i], extents[j])),
            [stack.seen(i, j) for stack in stacks_of(packing)],
        )
        for arrays, (i, j) in zip(factors, FACTORS[name])
    ]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    return truncated(flat, ("svd", packing, None), ranks)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    every = ranks and tuple(n for n, _ in packing.shapes)
    return truncated(flat, ("eigh", packing, every), ranks)
