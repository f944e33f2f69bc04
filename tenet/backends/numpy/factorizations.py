# Exported from notebooks/6_numpy/08_backend.py
"""The SVD and eigh of all the blocks of a NumPy buffer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tenet.backends.numpy.eigh import EIGH_COST, eigh
from tenet.backends.numpy.randomized import Sketch, sketch_blocks
from tenet.backends.numpy.svd import (
    SVD_COST,
    KnownSvd,
    StagedSvd,
    singular_values,
    svd,
    values_first,
)
from tenet.backends.numpy.threads import run_each
from tenet.backends.protocol import Factorization, Ranks
from tenet.blocks.packing import Matrix, Packing
from tenet.cache import lazy

Result = TypeVar("Result")


def each_block(
    kernel: Callable[[Matrix], Result],
    flat: Matrix,
    packing: Packing,
    cost: int,
) -> list[Result]:
    """The kernel's result for each block; it takes `cost` products."""
    blocks = packing.split(flat)
    return run_each(kernel, [blocks], cost * packing.work, packing.costs)


def joined(results: Sequence[Sequence[Matrix]]) -> list[Matrix]:
    """One buffer for each factor, from the factors of each block."""
    return [np.concatenate(factor, axis=None) for factor in zip(*results)]


class Svd(Factorization):
    """The SVD of a buffer, computed as far as it is asked for."""

    def __init__(self, flat: Matrix, packing: Packing) -> None:
        """Only remember the buffer."""
        self.flat, self.packing = flat, packing

    @lazy
    def stages(self) -> Sequence[KnownSvd | StagedSvd]:
        """Each block, factorized as far as its values."""
        return each_block(values_first, self.flat, self.packing, SVD_COST)

    def values(self) -> list[Matrix]:
        """The values that `factors` will cut."""
        return [block.s for block in self.stages]

    def spectrum(self) -> Matrix:
        """The values alone."""
        found = each_block(singular_values, self.flat, self.packing, SVD_COST)
        return np.concatenate(found)

    def factors(self, ranks: Ranks | None) -> list[Matrix]:
        """All the vectors at once, or the last stage for the leading ones."""
        packing = self.packing
        if ranks is None:
            return joined(each_block(svd, self.flat, packing, SVD_COST))
        results = run_each(
            lambda block, rank: block.leading(rank),
            [self.stages, ranks],
            3 * packing.work,
            lambda: [
                1 + k * m * n for k, (m, n) in zip(ranks, packing.shapes)
            ],
            products=True,
        )
        return joined(results)

    def sketch(
        self,
        guess: Sequence[float],
        ranks_of: Callable[[Factorization], Ranks],
        rng: np.random.Generator,
    ) -> Factorization:
        """Random sketches, widened until they are good enough."""

        def made_of(sketches: list[Sketch]) -> Svd:
            """This SVD, as far as the sketches know it."""
            found = Svd(self.flat, self.packing)
            found.stages = sketches
            found.residuals = [x.residual for x in sketches]
            return found

        sketches = sketch_blocks(
            self.flat, self.packing, guess, lambda x: ranks_of(made_of(x)), rng
        )
        return made_of(sketches)


class Eigh(Factorization):
    """The eigendecomposition of a buffer, computed when it is asked for."""

    def __init__(self, flat: Matrix, packing: Packing) -> None:
        """Only remember the buffer."""
        self.flat, self.packing = flat, packing

    @lazy
    def blocks(self) -> list[tuple[Matrix, Matrix]]:
        """``w, v`` of each block."""
        return each_block(eigh, self.flat, self.packing, EIGH_COST)

    def values(self) -> list[Matrix]:
        """The values that `factors` will cut."""
        return [w for w, _ in self.blocks]

    def spectrum(self) -> Matrix:
        """The values alone."""
        kernel = functools.partial(eigh, vectors=False)
        found = each_block(kernel, self.flat, self.packing, EIGH_COST)
        return np.concatenate([w for w, _ in found])

    def factors(self, ranks: Ranks | None) -> list[Matrix]:
        """All the vectors, or those of the largest magnitudes."""
        if ranks is None:
            return joined(self.blocks)[::-1]
        results = []
        for (w, v), rank in zip(self.blocks, ranks):
            kept = (-abs(w)).argsort(kind="stable")[:rank]
            results.append((v[:, kept], w[kept]))
        return joined(results)
