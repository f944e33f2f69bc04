# Exported from notebooks/7_jax/06_spectral.py
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.drivers import FACTORS, MIDDLE, Job, results_of
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import Arrays, Function
from tenet.backends.jax.primitives import tangents_by_rule, with_rule
from tenet.backends.jax.rules import Columns, EighRule, Rule
from tenet.backends.jax.stacks import from_stacks, to_stack
from tenet.backends.jax.svd_rules import PinvRule, PolarRule, SvdRule, floored
from tenet.backends.protocol import Ranks
from tenet.blocks.packing import Array, DType, Packing, ragged
from tenet.blocks.stacks import INNER, Stack, arrange
from tenet.cache import cached


@cached(most=64)
def stacks_of(packing: Packing) -> list[Stack]:
    """The stacks on which the blocks of a buffer are factorized."""
    return arrange([(m, n, min(m, n)) for m, n in packing.shapes])


def columns_of(stack: Stack, packing: Packing, ranks: Ranks) -> Columns:
    """What the rules must know about the values on a stack."""
    rows, cols = np.array(packing.shapes)[stack.members].T
    member, index = ragged(np.minimum(rows, cols))
    column = stack.corners[member, INNER] + index
    where = stack.sheets[member], 0 * index, column
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


def to_rows(values: Array, packing: Packing, stack: Stack) -> Array:
    """The values of all the blocks in `packing`, as a row for each sheet."""
    rows = Packing((1, min(shape)) for shape in packing.shapes)
    corners = stack.corners[:, 1:] * np.array([0, 1])
    return to_stack(values, rows, stack._replace(corners=corners))


def as_matrices(row: Array, dtype: DType) -> Array:
    """A stack of diagonal matrices."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


def _on_sheets(flat: Array, job: Job) -> list[list[Array]]:
    """For each stack: the values as rows, and then the whole factors."""
    buffers, results = factorize(flat, job=job), []
    layouts = FACTORS[job.method], results_of(job, flat.dtype)
    for stack in stacks_of(job.packing):
        factors = []
        for buffer, axes, (packing, _) in zip(buffers, *layouts):
            if axes == MIDDLE:
                values = to_rows(buffer, job.packing, stack)
                factors.append(as_matrices(values, flat.dtype))
            else:
                placed = stack.spanning(*axes)
                factors.append(to_stack(buffer, packing, placed))
        results.append([values, *factors])
    return results


def _differentiable(
    job: Job, rule: Callable[..., Rule], ranks: Ranks, rtol: float | None
) -> Function:
    """`_on_sheets` for one job, with the given rule as its derivative."""
    packing = job.packing

    def rule_at(columns: Columns, largest: Array, *point: Array) -> Rule:
        """The rule for one stack; the `point` starts with the values."""
        if rtol is not None:
            columns = columns._replace(kept=point[0] > rtol * largest)
        return rule(columns, largest, *point)

    def derivative(primals: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """The factors on each stack, and their tangents."""
        (flat,), found, changes = primals, factorized(*primals), []
        sizes = [abs(lax.stop_gradient(x[0])).max() for x in found]
        largest = functools.reduce(jnp.maximum, sizes)
        for point, stack in zip(found, stacks_of(packing)):
            columns = columns_of(stack, packing, ranks)
            # The rules use the values only to solve equations in the matrices.
            values = point[0] = lax.stop_gradient(point[0])
            if rule is SvdRule:
                s = as_matrices(floored(values, columns, largest), flat.dtype)
                point[2] = point[2] - lax.stop_gradient(point[2]) + s
            a = [to_stack(flat, packing, stack)] if job.method == "svd" else []
            moved = tangents_by_rule(
                functools.partial(rule_at, columns),
                [largest, *point, *a],
                to_stack(tangents[0], packing, stack),
                factors=point[1:],
            )
            changes.append([jnp.zeros_like(values), *moved])
        return found, changes

    factorized = with_rule(functools.partial(_on_sheets, job=job), derivative)
    return factorized


def _factors_of(
    flat: Array,
    job: Job,
    rule: Callable[..., Rule],
    ranks: Ranks | None = None,
    rtol: float | None = None,
) -> list[Array]:
    """The buffers of the factors, cut to the `ranks`."""
    if not flat.size:
        return [flat] * len(FACTORS[job.method])
    ranks, buffers = ranks or job.full_ranks, []
    _, *factors = zip(*_differentiable(job, rule, ranks, rtol)(flat))
    for arrays, axes in zip(factors, FACTORS[job.method]):
        stacks = [stack.spanning(*axes) for stack in stacks_of(job.packing)]
        packing = job.factor_packing(axes, ranks)
        buffers.append(from_stacks(arrays, packing, stacks))
    return buffers


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """The buffers of ``u, s, vh``."""
    return _factors_of(flat, Job("svd", packing), SvdRule, ranks)


def basis_free_svd(
    flat: Array, packing: Packing, rtol: float | None
) -> list[Array]:
    """See `Factorization.basis_free_factors`."""
    rule = PolarRule if rtol is None else PinvRule
    return _factors_of(flat, Job("svd", packing), rule, rtol=rtol)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """The buffers of ``v, w``."""
    job = Job("eigh", packing, by_size=bool(ranks))
    return _factors_of(flat, job, EighRule, ranks)[::-1]
