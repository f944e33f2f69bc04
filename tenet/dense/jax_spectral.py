# Exported from notebooks/7_jax/03_kernels.py
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from tenet.dense import numpy_backend
from tenet.dense.backend import Ranks
from tenet.dense.drivers import SMALL, probe
from tenet.dense.jax_rules import Columns, eigh_tangents, svd_tangents
from tenet.dense.jax_stacks import (
    Stack,
    arrange,
    dagger,
    equal,
    from_stacks,
    in_turn,
    one_each,
    times,
    to_stack,
)
from tenet.dense.magnitude import all_finite
from tenet.dense.packing import Array, Matrix, Packing, ragged

Driver = Callable[[Array], Any]


class Job(NamedTuple):
    """A method of the backend and its arguments, with nothing cut off."""

    name: str
    packing: Packing
    ranks: Ranks | None

    @property
    def axes(self) -> tuple[tuple[int, int], ...]:
        """What each factor spans: rows (0), columns (1) or the bond (2)."""
        if self.name == "svd":
            return (0, 2), (2, 2), (2, 1)
        return (2, 2), (0, 2)

    def results(self, dtype: Any) -> list[tuple[Packing, Any]]:
        """The packing and type of each factor; values come as rows."""
        sizes = [(m, n, min(m, n)) for m, n in self.packing.shapes]
        return [
            (Packing((1, x[2]) for x in sizes), np.finfo(dtype).dtype)
            if i == j
            else (Packing((x[i], x[j]) for x in sizes), dtype)
            for i, j in self.axes
        ]


def svd_by(a: Array, slow: bool) -> Sequence[Array]:
    # The transpose is LAPACK's own layout, as in the NumPy kernels.
    algorithm = lax.linalg.SvdAlgorithm.QR if slow else None
    x, s, y = lax.linalg.svd(a.mT, full_matrices=False, algorithm=algorithm)
    return y.mT, s[:, None], x.mT


@custom_vmap
def anywhere(flag: Array) -> Array:
    return flag


anywhere.def_vmap(lambda _, __, flag: (anywhere(flag.any()), False))


def retried(fast: Driver, slow: Driver, a: Array) -> Any:
    first = fast(a)
    # Every driver ends with its vectors, here as orthonormal rows.
    vector, limit = probe(first[-1].shape[1], a.dtype.char)
    image = times(np.tile(vector, (len(a), 1, 1)), first[-1])
    error = times(image, dagger(first[-1]))[:, 0] - vector
    failed = ~(jnp.vecdot(error, error).real <= limit)
    return lax.cond(anywhere(failed.any()), slow, lambda _: first, a)


def svd_stack(a: Array) -> Any:
    fast, slow = (functools.partial(svd_by, slow=x) for x in (False, True))
    if a[0].size <= SMALL and jax.default_backend() == "cpu":
        return slow(a)
    return retried(fast, slow, a)


def eigh_stack(a: Array, by_size: bool) -> Sequence[Array]:
    def fast(a: Array) -> Sequence[Array]:
        v, w = lax.linalg.eigh(
            a, symmetrize_input=False, sort_eigenvalues=False
        )
        return w[:, None], v

    def slow(a: Array) -> Sequence[Array]:
        # Shifted to be positive, the matrix has its SVD as eigensystem.
        shift = 2 * abs(a).sum(1, keepdims=True).max(2, keepdims=True)
        u, s, _ = svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] ** 2 <= SMALL else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


def by_jax(flat: Array, job: Job) -> list[Array]:
    poison = jnp.vdot(flat - flat, flat).real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    driver = svd_stack
    if job.name == "eigh":
        driver = functools.partial(eigh_stack, by_size=bool(job.ranks))
    shapes = job.packing.shapes
    stacks = [one_each(x) for x in equal(shapes) if min(shapes[x[0]])]
    calls = [(to_stack(flat, job.packing, stack),) for stack in stacks]
    return [
        from_stacks(arrays, packing, stacks) + poison
        for arrays, (packing, _) in zip(
            zip(*in_turn(driver, calls)), job.results(flat.dtype)
        )
    ]


def by_numpy(flat: Matrix, job: Job) -> Sequence[Any]:
    if not all_finite(flat):
        return [np.nan] * len(job.results(flat.dtype))
    return getattr(numpy_backend.BACKEND, job.name)(flat, *job[1:])


factorize_p = Primitive("tenet_factorize")
factorize_p.multiple_results = True


def lower_for_cpu(context: Any, flat: Any, *, job: Job) -> Any:
    module = context.module_context
    portable = (
        getattr(module.axis_context, "num_devices", None) != 1
        or module.lowering_parameters.for_export
        or jax.config.jax_compilation_cache_dir
    )
    if portable:
        return mlir.lower_fun(by_jax)(context, flat, job=job)

    def fill(_: Any, buffers: Any, flat: Any) -> None:
        for buffer, result in zip(buffers, by_numpy(np.asarray(flat), job)):
            np.asarray(buffer)[...] = result

    shapes = [
        jax.ShapeDtypeStruct(x.shape, x.dtype) for x in context.avals_out
    ]
    return mlir.lower_fun(buffer_callback(fill, shapes))(context, flat)


def factorize_batched(args: Any, axes: Any, *, job: Job) -> Any:
    results = jax.vmap(functools.partial(by_jax, job=job), axes[0])(args[0])
    return results, [0] * len(results)


factorize_p.def_impl(by_jax)
factorize_p.def_abstract_eval(
    lambda x, *, job: [
        x.update(shape=(packing.size,), dtype=dtype, weak_type=False)
        for packing, dtype in job.results(x.dtype)
    ]
)
mlir.register_lowering(factorize_p, mlir.lower_fun(by_jax))
mlir.register_lowering(factorize_p, lower_for_cpu, "cpu")
batching.primitive_batchers[factorize_p] = factorize_batched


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
    buffers, results = factorize_p.bind(flat, job=job), []
    for stack in stacks_of(job.packing):
        factors = []
        for axes, buffer, (packing, _) in zip(
            job.axes, buffers, job.results(flat.dtype)
        ):
            if axes == (2, 2):
                row = stack._replace(corners=stack.corners[:, 1:] * [0, 1])
                values = to_stack(buffer, packing, row)
                factors.append(as_matrices(values, flat.dtype))
            else:
                factors.append(to_stack(buffer, packing, stack.seen(*axes)))
        results.append((tuple(factors), values[:, 0]))
    return results


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices, of a type that can hold any tangent."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


@on_sheets.defjvp
def on_sheets_jvp(job: Job, ranks: Ranks, primals: Any, tangents: Any) -> Any:
    results, found = on_sheets(primals[0], job, ranks), []
    rule: Any = svd_tangents if job.name == "svd" else eigh_tangents
    for (factors, values), stack in zip(results, stacks_of(job.packing)):
        da = to_stack(tangents[0], job.packing, stack)
        columns = columns_of(stack, job.packing, ranks)
        # The rules use `values` only to solve equations in the matrices.
        changes = rule(factors, lax.stop_gradient(values), da, columns)
        found.append((changes, jnp.zeros_like(values)))
    return results, found


def truncated(flat: Array, job: Job, ranks: Ranks | None) -> list[Array]:
    if not flat.size:
        return [flat] * len(job.axes)
    ranks = ranks or tuple(map(min, job.packing.shapes))
    extents = (*zip(*job.packing.shapes), ranks)
    factors = zip(*[x for x, _ in on_sheets(flat, job, ranks)])
    return [
        from_stacks(
            arrays,
            Packing(zip(extents[i], extents[j])),
            [stack.seen(i, j) for stack in stacks_of(job.packing)],
        )
        for arrays, (i, j) in zip(factors, job.axes)
    ]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    return truncated(flat, Job("svd", packing, None), ranks)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    every = ranks and tuple(n for n, _ in packing.shapes)
    return truncated(flat, Job("eigh", packing, every), ranks)
