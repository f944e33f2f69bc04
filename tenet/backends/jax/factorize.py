# Exported from notebooks/7_jax/06_spectral.py
"""The SVD and eigh as one JAX primitive, which a CPU hands to NumPy."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from tenet.backends.jax.drivers import Job, by_jax, results_of
from tenet.backends.jax.internals import (
    ArrayType,
    Function,
    Lowering,
    Operation,
    define_primitive,
    python_callback,
    resized,
)
from tenet.backends.numpy.factorizations import Eigh, Svd
from tenet.backends.numpy.threads import start_workers
from tenet.blocks.packing import Array, Matrix


def _by_numpy(flat: Matrix, results: Sequence[Matrix], job: Job) -> None:
    """Write into `results` what `by_jax` would return."""
    ranks = job.full_ranks if job.by_size else None
    for member in np.ndindex(flat.shape[:-1]):
        found: Sequence[Array] = [np.nan] * len(results)
        is_finite = np.isfinite(flat[member]).all()
        if is_finite and job.method == "svd":
            found = Svd(flat[member], job.packing).factors(ranks)
        elif is_finite:
            found = Eigh(flat[member], job.packing).factors(ranks)[::-1]
        for result, factor in zip(results, found):
            result[member] = factor


WORTH_A_CALLBACK = 20_000  # the `Packing.work` of about 150 µs in LAPACK


def _factor_types(flat: ArrayType, job: Job) -> list[ArrayType]:
    """The types of the factors' buffers."""
    results = results_of(job, flat.dtype)
    return [resized(flat, packing.size, dtype) for packing, dtype in results]


def _choose_route(lowering: Lowering, flat: ArrayType, job: Job) -> Function:
    """`_by_numpy` where it is possible and pays, and otherwise `by_jax`."""
    one_device = lowering.devices == 1 and not lowering.in_shard_map
    can_call_python = one_device and not (lowering.exported or lowering.cached)
    if job.packing.work < WORTH_A_CALLBACK or not can_call_python:
        return functools.partial(by_jax, job=job, portable=lowering.exported)
    # A thread born inside the program would inherit, for good, its habit of
    # flushing subnormal numbers to zero.
    start_workers()
    fill = functools.partial(_by_numpy, job=job)
    return python_callback(fill, _factor_types(flat, job))


factorize: Operation = define_primitive(
    "tenet_factorize",
    run=by_jax,
    batch=lambda flats, job: factorize(flats, job=job),
    types=_factor_types,
    on_cpu=_choose_route,
)
