# Exported from notebooks/7_jax/06_spectral.py
"""The SVD and eigh as one JAX primitive, which a CPU hands to NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from tenet.backends.jax.drivers import (
    by_jax,
)
from tenet.backends.numpy import backend as numpy_backend
from tenet.backends.numpy.threads import start_workers
from tenet.backends.protocol import Job, results_of
from tenet.blocks.packing import Matrix
from tenet.dense.magnitude import all_finite


def by_numpy(flat: Matrix, results: Sequence[Matrix], job: Job) -> None:
    """Write into `results` what `by_jax` would return."""
    name, *arguments = job
    factorize = getattr(numpy_backend.BACKEND, name)
    for member in np.ndindex(flat.shape[:-1]):
        found = [np.nan] * len(results)
        if all_finite(flat[member]):
            found = factorize(flat[member], *arguments)
        for result, factor in zip(results, found):
            result[member] = factor


WORTH_A_CALLBACK = 20_000  # the `Packing.work` of about 150 µs in LAPACK

factorize_p = Primitive("tenet_factorize")
factorize_p.multiple_results = True


def stays_here(module: Any) -> bool:
    """Whether a program runs on one device, and only in this process."""
    return (
        getattr(module.axis_context, "num_devices", None) == 1
        and not module.lowering_parameters.for_export
        and not jax.config.values["jax_compilation_cache_dir"]
    )


def lower_for_cpu(context: Any, flat: Any, *, job: Job) -> Any:
    if job[1].work < WORTH_A_CALLBACK or not stays_here(
        context.module_context
    ):
        exported = context.module_context.lowering_parameters.for_export
        lowered = mlir.lower_fun(by_jax)
        return lowered(context, flat, job=job, portable=exported)

    def fill(_: Any, buffers: Any, flat: Any) -> None:
        by_numpy(np.asarray(flat), list(map(np.asarray, buffers)), job)

    # A thread born inside the program would inherit, for good, its habit of
    # flushing subnormal numbers to zero.
    start_workers()
    shapes = [
        jax.ShapeDtypeStruct(x.shape, x.dtype) for x in context.avals_out
    ]
    return mlir.lower_fun(buffer_callback(fill, shapes))(context, flat)


def factor_types(flat: Any, *, job: Job) -> list[Any]:
    return [
        flat.update(shape=(*flat.shape[:-1], own.size), dtype=dtype)
        for own, dtype in results_of(job, flat.dtype)
    ]


def factorize_batched(args: Any, axes: Any, *, job: Job) -> Any:
    results = factorize_p.bind(jnp.moveaxis(args[0], axes[0], 0), job=job)
    return results, [0] * len(results)


factorize_p.def_impl(by_jax)
factorize_p.def_abstract_eval(factor_types)
mlir.register_lowering(factorize_p, mlir.lower_fun(by_jax))
mlir.register_lowering(factorize_p, lower_for_cpu, "cpu")
batching.primitive_batchers[factorize_p] = factorize_batched
