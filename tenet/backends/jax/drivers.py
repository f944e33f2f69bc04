# Exported from notebooks/7_jax/06_spectral.py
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

from tenet.backends.jax.stacks import (
    dagger,
    equal,
    from_stacks,
    one_each,
    own_settings,
    times,
    to_stack,
)
from tenet.backends.jax.unbatched import each
from tenet.backends.numpy.drivers import probe
from tenet.backends.protocol import Job, results_of
from tenet.blocks.packing import Array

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


def reflected(a: Array) -> Array:
    """The columns of `a`, reflected in a fixed, irregular plane."""
    normal = probe(a.shape[1], a.dtype.char)[0]
    normal = np.tile(normal / np.linalg.norm(normal), (len(a), 1, 1))
    return a - 2 * times(normal.mT, times(normal, a))


def svd_stack(a: Array, portable: bool) -> Any:
    """u, the values as a row, and vh."""

    def slow(a: Array) -> Sequence[Array]:
        if not portable:
            return svd_by(a, slow=True)
        u, s, vh = svd_by(reflected(a), slow=False)
        return reflected(u), s, vh

    if min(a.shape[1:]) <= UNDIVIDED and not portable:
        return slow(a)
    return retried(functools.partial(svd_by, slow=False), slow, a)


def eigh_stack(a: Array, portable: bool, by_size: bool) -> Sequence[Array]:
    """The values as a row, and v."""

    def fast(a: Array) -> Sequence[Array]:
        v, w = lax.linalg.eigh(a, symmetrize_input=False)
        return w[:, None], v

    def slow(a: Array) -> Sequence[Array]:
        if portable:
            w, v = fast(reflected(dagger(reflected(a))))
            return w, reflected(v)
        shift = svd_by(a, slow=True)[1][..., :1]
        u, s, _ = svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] <= UNDIVIDED else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


@own_settings()
def by_jax(flat: Array, job: Job, portable: bool = True) -> Sequence[Array]:
    """The factors of a buffer, or of each buffer in an array of them."""
    if flat.ndim > 1:
        return jax.vmap(lambda one: by_jax(one, job, portable))(flat)
    name, packing, ranks = job
    poison = (flat - flat).sum().real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    driver = functools.partial(svd_stack, portable=portable)
    if name == "eigh":
        driver = functools.partial(
            eigh_stack, portable=portable, by_size=bool(ranks)
        )
    shapes = packing.shapes
    stacks = [one_each(x) for x in equal(shapes) if min(shapes[x[0]])]
    found = zip(*[each(driver, to_stack(flat, packing, x)) for x in stacks])
    return [
        from_stacks(arrays, own, stacks) + poison
        for arrays, (own, _) in zip(found, results_of(job, flat.dtype))
    ]
