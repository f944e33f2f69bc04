# Exported from notebooks/7_jax/03_kernels.py
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from tenet.dense.backend import Ranks
from tenet.dense.drivers import SMALL, probe
from tenet.dense.jax_rules import eigh_tangents, svd_tangents
from tenet.dense.jax_stacks import (
    Groups,
    dagger,
    from_stacks,
    in_turn,
    similar,
    times,
    to_stacks,
)
from tenet.dense.packing import Array, Matrix, Packing

Driver = Callable[[Array], Any]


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


def groups_of(packing: Packing) -> Groups:
    return similar([(m, n, min(m, n)) for m, n in packing.shapes])


def pile(arrays: Sequence[Array]) -> Array:
    """Stacks of different shapes as one, padded with zeros."""
    shape = np.max([x.shape for x in arrays], 0)
    zero = np.zeros((), arrays[0].dtype)
    margins = [
        [(0, 0, 0), *[(0, n, 0) for n in (shape - x.shape)[1:]]]
        for x in arrays
    ]
    return lax.concatenate(
        [lax.pad(x, zero, m) for x, m in zip(arrays, margins)], 0
    )


def factor_stacks(driver: Driver, flat: Array, packing: Packing) -> list[Any]:
    """For each group, the driver's padded results; NaN for bad input."""
    poison = jnp.vdot(flat - flat, flat).real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    runs = [
        [
            list(run)
            for _, run in itertools.groupby(group, packing.shapes.__getitem__)
        ]
        for group in groups_of(packing)
    ]
    stacks = to_stacks(flat, packing, [run for group in runs for run in group])
    found = iter(in_turn(driver, [(a,) for a in stacks]))
    return [
        [pile(x) + poison for x in zip(*itertools.islice(found, len(group)))]
        for group in runs
    ]


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices, of a type that can hold any tangent."""
    return row * np.eye(row.shape[2], dtype=dtype)


def kept_of(ranks: Ranks, group: list[int], size: int) -> Matrix:
    kept: Matrix = np.arange(size) < np.take(ranks, group)[:, None]
    return kept


def full_svd(flat: Array, packing: Packing, ranks: Ranks) -> Any:
    stacks = factor_stacks(svd_stack, flat, packing)
    return [((u, as_matrices(s, u.dtype), vh), s[:, 0]) for u, s, vh in stacks]


def full_eigh(
    flat: Array, packing: Packing, ranks: Ranks, by_size: bool
) -> Any:
    driver = functools.partial(eigh_stack, by_size=by_size)
    stacks = factor_stacks(driver, flat, packing)
    return [((as_matrices(w, v.dtype), v), w[:, 0]) for w, v in stacks]


def with_rule(function: Any, rule: Any, options: int) -> Any:
    """Attach a rule of the previous chapter to one of the two above."""
    custom = jax.custom_jvp(function, nondiff_argnums=range(1, 3 + options))

    def jvp(packing: Packing, ranks: Ranks, *rest: Any) -> Any:
        *others, (flat,), (tangent,) = rest
        results, groups = (
            custom(flat, packing, ranks, *others),
            groups_of(packing),
        )
        tangents = []
        for (factors, values), da, group in zip(
            results, to_stacks(tangent, packing, groups), groups
        ):
            kept = kept_of(ranks, group, values.shape[1])
            excess = np.array([np.subtract(*packing.shapes[i]) for i in group])
            # The rules use `values` only to solve equations in the matrices.
            found = rule(factors, lax.stop_gradient(values), da, kept, excess)
            tangents.append((found, jnp.zeros_like(values)))
        return results, tangents

    custom.defjvp(jvp)
    return lambda *arguments: zip(
        *[factors for factors, _ in custom(*arguments)]
    )


svd_stacks = with_rule(full_svd, svd_tangents, 0)
eigh_stacks = with_rule(full_eigh, lambda *x: eigh_tangents(*x[:4]), 1)


def cut(stacks: Any, shapes: Any, packing: Packing) -> list[Array]:
    groups = groups_of(packing)
    return [from_stacks(x, Packing(s), groups) for x, s in zip(stacks, shapes)]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    if not packing.size:
        return [flat] * 3
    ranks = ranks or tuple(map(min, packing.shapes))
    rows, cols = zip(*packing.shapes)
    shapes = zip(rows, ranks), zip(ranks, ranks), zip(ranks, cols)
    return cut(svd_stacks(flat, packing, ranks), shapes, packing)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    if not packing.size:
        return [flat] * 2
    sizes = tuple(n for n, _ in packing.shapes)
    kept = ranks or sizes
    stacks = eigh_stacks(flat, packing, kept, ranks is not None)
    return cut(stacks, (zip(kept, kept), zip(sizes, kept)), packing)
