# Exported from notebooks/7_jax/06_spectral.py
"""The SVD and eigh of a JAX buffer, in operations of JAX alone."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.stacks import dagger, from_stacks, times, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.lapack import probe
from tenet.backends.protocol import Ranks
from tenet.blocks.packing import Array, DType, Packing
from tenet.blocks.stacks import COLS, INNER, ROWS, group_equal, one_per_sheet
from tenet.cache import cached

Driver = Callable[[Array], Arrays]

SMALL_ORDER = 25  # up to this order, divide and conquer is QR iteration


def _svd_by(a: Array, slow: bool) -> Arrays:
    """u, the values as a row, and vh; `slow` asks for QR iteration."""
    # The transpose is LAPACK's own layout, as in the NumPy kernels.
    algorithm = lax.linalg.SvdAlgorithm.QR if slow else None
    x, s, y = lax.linalg.svd(a.mT, full_matrices=False, algorithm=algorithm)
    return y.mT, s[:, None], x.mT


@custom_vmap
def any_in_batch(flag: Array) -> Array:
    """The flag; under `vmap`, whether it is set for any member."""
    return flag


any_in_batch.def_vmap(lambda _, __, flag: (any_in_batch(flag.any()), False))


def retried(fast: Driver, slow: Driver, a: Array) -> Arrays:
    """``fast(a)``, or ``slow(a)`` if the vectors are not orthonormal."""
    first = fast(a)
    # Every driver ends with its vectors, here as orthonormal rows.
    vector, limit = probe(first[-1].shape[1], a.dtype.char)
    image = times(np.tile(vector, (len(a), 1, 1)), first[-1])
    error = times(image, dagger(first[-1]))[:, 0] - vector
    failed = ~(jnp.vecdot(error, error).real <= limit)
    return list(lax.cond(any_in_batch(failed.any()), slow, lambda _: first, a))


def _reflected(a: Array) -> Array:
    """The columns of `a`, reflected in a fixed, irregular plane."""
    normal = probe(a.shape[1], a.dtype.char)[0]
    normal = np.tile(normal / np.linalg.norm(normal), (len(a), 1, 1))
    return a - 2 * times(normal.mT, times(normal, a))


def svd_stack(a: Array, portable: bool) -> Arrays:
    """u, the values as a row, and vh."""

    def slow(a: Array) -> Arrays:
        """QR iteration, or the fast driver on a reflected matrix."""
        if not portable:
            return _svd_by(a, slow=True)
        u, s, vh = _svd_by(_reflected(a), slow=False)
        return _reflected(u), s, vh

    if min(a.shape[1:]) <= SMALL_ORDER and not portable:
        return slow(a)
    return retried(functools.partial(_svd_by, slow=False), slow, a)


def eigh_stack(a: Array, portable: bool, by_size: bool) -> Arrays:
    """The values as a row, and v."""

    def fast(a: Array) -> Arrays:
        """Divide and conquer."""
        v, w = lax.linalg.eigh(a, symmetrize_input=False)
        return w[:, None], v

    def slow(a: Array) -> Arrays:
        """A shifted SVD, or the fast driver on a reflected matrix."""
        if portable:
            w, v = fast(_reflected(dagger(_reflected(a))))
            return w, _reflected(v)
        shift = _svd_by(a, slow=True)[1][..., :1]
        u, s, _ = _svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] <= SMALL_ORDER else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


MIDDLE = INNER, INNER
FACTORS = {
    "svd": ((ROWS, INNER), MIDDLE, (INNER, COLS)),
    "eigh": (MIDDLE, (ROWS, INNER)),
}


class Job(NamedTuple):
    """The "svd" or "eigh" of a buffer; `by_size` sorts by magnitude."""

    method: str
    packing: Packing
    by_size: bool = False

    @property
    def full_ranks(self) -> Ranks:
        """The number of values of each block."""
        return tuple(map(min, self.packing.shapes))

    def factor_packing(self, axes: tuple[int, int], ranks: Ranks) -> Packing:
        """The shapes of the factor that spans these extents."""
        extents = *zip(*self.packing.shapes), ranks
        return Packing(zip(extents[axes[0]], extents[axes[1]]))


@cached(most=64)
def results_of(job: Job, dtype: DType) -> list[tuple[Packing, DType]]:
    """The packing and type of each factor. The values come as rows."""
    ranks = job.full_ranks
    values = Packing((1, k) for k in ranks), np.finfo(dtype).dtype
    return [
        values if axes == MIDDLE else (job.factor_packing(axes, ranks), dtype)
        for axes in FACTORS[job.method]
    ]


def by_jax(flat: Array, job: Job, portable: bool = True) -> Arrays:
    """The factors of a buffer, or of each buffer in an array of them."""
    if flat.ndim > 1:
        return list(jax.vmap(lambda one: by_jax(one, job, portable))(flat))
    zero_or_nan = (flat - flat).sum().real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)

    def driver(a: Array) -> Arrays:
        """The factors of one stack."""
        if job.method == "svd":
            return svd_stack(a, portable)
        return eigh_stack(a, portable, job.by_size)

    blocks, shapes = job.packing, job.packing.shapes
    groups = [x for x in group_equal(shapes) if min(shapes[x[0]])]
    stacks = list(map(one_per_sheet, groups))
    found = [per_matrix(driver, to_stack(flat, blocks, x)) for x in stacks]
    return [
        from_stacks(arrays, packing, stacks) + zero_or_nan
        for (packing, _), *arrays in zip(results_of(job, flat.dtype), *found)
    ]
