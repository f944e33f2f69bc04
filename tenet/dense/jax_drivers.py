# Exported from notebooks/7_jax/04_spectral.py
"""The SVD and eigh of a JAX buffer, in operations of JAX alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from tenet.dense.backend import Job, results_of
from tenet.dense.drivers import probe
from tenet.dense.jax_each import each
from tenet.dense.jax_stacks import (
    dagger,
    equal,
    from_stacks,
    one_each,
    times,
    to_stack,
)
from tenet.dense.packing import Array

Driver = Callable[[Array], Any]

UNDIVIDED = 25  # up to this order, divide and conquer is QR iteration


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
    if min(a.shape[1:]) <= UNDIVIDED and jax.default_backend() == "cpu":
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

    w, v = fast(a) if a.shape[1] <= UNDIVIDED else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


def by_jax(flat: Array, job: Job) -> Sequence[Array]:
    """The factors of a buffer, or of each buffer in an array of them."""
    if flat.ndim > 1:
        return jax.vmap(functools.partial(by_jax, job=job))(flat)
    name, packing, ranks = job
    poison = jnp.vdot(flat - flat, flat).real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    driver = svd_stack
    if name == "eigh":
        driver = functools.partial(eigh_stack, by_size=bool(ranks))
    shapes = packing.shapes
    stacks = [one_each(x) for x in equal(shapes) if min(shapes[x[0]])]
    found = zip(*[each(driver, to_stack(flat, packing, x)) for x in stacks])
    return [
        from_stacks(arrays, own, stacks) + poison
        for arrays, (own, _) in zip(found, results_of(job, flat.dtype))
    ]
