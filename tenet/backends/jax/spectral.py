# Exported from notebooks/7_jax/06_spectral.py
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.factorize import (
    factorize_p,
)
from tenet.backends.jax.primitives import in_both_modes, with_rule
from tenet.backends.jax.rules import Arrays, Columns, EighRule, Rule
from tenet.backends.jax.stacks import (
    Stack,
    arrange,
    from_stacks,
    to_stack,
)
from tenet.backends.jax.svd_rules import PinvRule, PolarRule, SvdRule, floored
from tenet.backends.protocol import FACTORS, Job, Ranks, results_of
from tenet.blocks.packing import Array, Packing, ragged
from tenet.cache import cached


@cached(most=64)
def stacks_of(packing: Packing) -> list[Stack]:
    """The stacks on which the blocks of a buffer are factorized."""
    return arrange([(m, n, min(m, n)) for m, n in packing.shapes])


def columns_of(stack: Stack, packing: Packing, ranks: Ranks) -> Columns:
    """What the rules must know about the values on a stack."""
    rows, cols = np.array(packing.shapes)[stack.members].T
    member, index = ragged(np.minimum(rows, cols))
    where = stack.sheets[member], 0 * index, stack.corners[member, 2] + index
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


def to_rows(values: Array, packing: Packing, stack: Stack) -> Array:
    """The values of all the blocks in `packing`, as a row for each sheet."""
    rows = Packing((1, min(shape)) for shape in packing.shapes)
    corners = stack.corners[:, 1:] * np.array([0, 1])
    return to_stack(values, rows, stack._replace(corners=corners))


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


def on_sheets(flat: Array, job: Job) -> list[list[Array]]:
    """For each stack: the values as rows, and then the whole factors."""
    name, packing, _ = job
    buffers, results = factorize_p.bind(flat, job=job), []
    for stack in stacks_of(packing):
        factors = []
        for axes, buffer, (own, _) in zip(
            FACTORS[name], buffers, results_of(job, flat.dtype)
        ):
            if axes == (2, 2):
                values = to_rows(buffer, packing, stack)
                factors.append(as_matrices(values, flat.dtype))
            else:
                factors.append(to_stack(buffer, own, stack.seen(*axes)))
        results.append([values, *factors])
    return results


def differentiable(
    job: Job, rule: Callable[..., Rule], ranks: Ranks, rtol: float | None
) -> Callable[[Array], Any]:
    """`on_sheets` for one job, with the given rule as its derivative."""
    name, packing, _ = job

    def rule_at(columns: Columns, largest: Array, *point: Array) -> Rule:
        if rtol is not None:
            columns = columns._replace(kept=point[0] > rtol * largest)
        return rule(columns, largest, *point)

    def derivative(primals: Arrays, tangents: Arrays) -> Any:
        (flat,), found, changes = primals, factorized(*primals), []
        sizes = [abs(lax.stop_gradient(x[0])).max() for x in found]
        largest = functools.reduce(jnp.maximum, sizes)
        for point, stack in zip(found, stacks_of(packing)):
            columns = columns_of(stack, packing, ranks)
            # The rules use the values only to solve equations in the matrices.
            values = point[0] = lax.stop_gradient(point[0])
            if rule is SvdRule:
                raised = as_matrices(
                    floored(values, columns, largest), flat.dtype
                )
                point[2] = point[2] - lax.stop_gradient(point[2]) + raised
            a = [to_stack(flat, packing, stack)] if name == "svd" else []
            moved = in_both_modes(
                functools.partial(rule_at, columns),
                [largest, *point, *a],
                to_stack(tangents[0], packing, stack),
                like=point[1:],
            )
            changes.append([jnp.zeros_like(values), *moved])
        return found, changes

    factorized: Callable[[Array], Any] = with_rule(
        functools.partial(on_sheets, job=job), derivative
    )
    return factorized


def factors_of(
    flat: Array,
    job: Job,
    rule: Callable[..., Rule],
    ranks: Ranks | None = None,
    rtol: float | None = None,
) -> list[Array]:
    """The buffers of the factors, cut to the `ranks`."""
    name, packing, _ = job
    if not flat.size:
        return [flat] * len(FACTORS[name])
    ranks = ranks or tuple(map(min, packing.shapes))
    extents = (*zip(*packing.shapes), ranks)
    _, *factors = zip(*differentiable(job, rule, ranks, rtol)(flat))
    return [
        from_stacks(
            arrays,
            Packing(zip(extents[i], extents[j])),
            [stack.seen(i, j) for stack in stacks_of(packing)],
        )
        for arrays, (i, j) in zip(factors, FACTORS[name])
    ]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """See `Backend.svd`."""
    return factors_of(flat, ("svd", packing, None), SvdRule, ranks)


def basis_free_svd(
    flat: Array, packing: Packing, rtol: float | None
) -> list[Array]:
    """See `Backend.basis_free_svd`."""
    rule = PolarRule if rtol is None else PinvRule
    return factors_of(flat, ("svd", packing, None), rule, rtol=rtol)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """See `Backend.eigh`."""
    # A job with ranks sorts by magnitude; the rule still needs every value.
    full = ranks and tuple(n for n, _ in packing.shapes)
    return factors_of(flat, ("eigh", packing, full), EighRule, ranks)
