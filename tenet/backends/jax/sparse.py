# Exported from notebooks/7_jax/01_stacks.py
"""A constant sparse matrix as a JAX primitive."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.blocks.packing import Array, Indices, Matrix, ragged

ALONG_VECTOR = lax.GatherDimensionNumbers((), (0,), (0,))
LONG_RUN = 2048  # entries for which a slice is worth an operation of its own


class Shuffle:
    """``out[targets] += weights * flat[sources]``; `sizes` are in and out."""

    def __init__(
        self,
        sources: Indices,
        targets: Indices,
        weights: Matrix | None,
        sizes: tuple[int, int],
    ) -> None:
        self.sources, self.targets = sources, targets
        self.weights, self.sizes = weights, sizes

    @functools.cached_property
    def transposed(self) -> Shuffle:
        return Shuffle(
            self.targets, self.sources, self.weights, self.sizes[::-1]
        )

    @property
    def is_a_few_slices(self) -> bool:
        jumps = (np.diff(self.sources) != 1) | (np.diff(self.targets) != 1)
        return 2 * int(jumps.sum()) < min(self.sizes[1] // LONG_RUN, 32)

    def evaluate(self, flat: Array) -> Array:
        counts = np.bincount(self.targets, minlength=self.sizes[1])
        layers = counts.max(initial=0)
        dense = layers * counts.size <= 4 * len(self.targets) + LONG_RUN
        if not (0 < layers <= 8 and (dense or self.is_a_few_slices)):
            zeros = jnp.zeros_like(flat, shape=self.sizes[1])
            links = np.arange(len(self.targets))
            return zeros.at[self.targets].add(self.gather(flat, links))
        # Layer k holds the k-th link of every target, or -1.
        table = np.full((layers, counts.size), -1)
        if layers == 1:
            table[0, self.targets] = np.arange(len(self.targets))
        else:
            table[ragged(counts)[::-1]] = self.targets.argsort(kind="stable")
        return functools.reduce(lax.add, [self.gather(flat, x) for x in table])

    def gather(self, flat: Array, links: Indices) -> Array:
        """The term of each link; zero where it is -1."""
        if not (flat.size and links.size and links.max() >= 0):
            return jnp.zeros_like(flat, shape=links.size)
        index = np.where(links < 0, -2, self.sources[links])
        cuts = [
            0,
            *np.flatnonzero(np.diff(index) != (index[1:] >= 0)) + 1,
            len(index),
        ]
        if len(cuts) <= 2 + min(len(index) // LONG_RUN, 32):
            terms = lax.concatenate(
                [
                    jnp.zeros_like(flat, shape=stop - start)
                    if index[start] < 0
                    else lax.slice(flat, [index[start]], [index[stop - 1] + 1])
                    for start, stop in itertools.pairwise(cuts)
                ],
                0,
            )
        else:
            where = index.clip(0).astype(
                np.int32 if flat.size < 2**31 else int
            )[:, None]
            terms = lax.gather(
                flat, where, ALONG_VECTOR, (1,), mode="promise_in_bounds"
            )
            if links.min() < 0:
                terms = lax.select(links >= 0, terms, lax.full_like(terms, 0))
        if self.weights is None:
            return terms
        return terms * self.weights[links].astype(flat.dtype)


shuffle_p = Primitive("tenet_shuffle")


def shuffle(flat: Array, by: Shuffle) -> Array:
    """Apply a sparse matrix to a vector."""
    return shuffle_p.bind(flat, by=by)


def evaluate(flat: Array, *, by: Shuffle) -> Array:
    return by.evaluate(flat)


def batched(args: Any, axes: Any, *, by: Shuffle) -> tuple[Array, int]:
    return jax.vmap(by.evaluate, axes[0])(args[0]), 0


shuffle_p.def_impl(evaluate)
shuffle_p.def_abstract_eval(lambda x, *, by: x.update(shape=by.sizes[1:]))
mlir.register_lowering(shuffle_p, mlir.lower_fun(evaluate, False))
batching.primitive_batchers[shuffle_p] = batched
ad.deflinear2(shuffle_p, lambda y, _, *, by: [shuffle(y, by.transposed)])
