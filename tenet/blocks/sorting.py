# Exported from notebooks/2_blocks/09_storage.py
"""The SVD and eigendecomposition of diagonal blocks."""

from __future__ import annotations

import numpy as np

from tenet.backends.protocol import Factorization, Ranks
from tenet.blocks.packing import Matrix, ragged
from tenet.dense.magnitude import polar_form


class Sorting(Factorization):
    """The SVD, or the eigendecomposition, of diagonal blocks."""

    def __init__(self, entries: Matrix, sizes: list[int], svd: bool) -> None:
        """`entries` holds the diagonals, which have these `sizes`."""
        ones, self.sizes, self.svd = np.ones_like(entries), sizes, svd
        self.unsorted = [ones, entries.real.copy()]
        if svd:
            self.unsorted = [*polar_form(entries), ones]
        self.parts = np.split(self.unsorted[1], np.cumsum(sizes)[:-1])

    def orders(self, ranks: Ranks | None) -> list[Matrix]:
        """For each block, the indices that sort and cut its values."""
        if not (self.svd or ranks):
            return [x.argsort(kind="stable") for x in self.parts]
        pairs = zip(self.parts, ranks or self.sizes)
        return [np.lexsort([x, -abs(x)])[:rank] for x, rank in pairs]

    def values(self) -> list[Matrix]:
        """The sorted values of each block."""
        return [x[order] for x, order in zip(self.parts, self.orders(None))]

    def spectrum(self) -> Matrix:
        """The sorted values."""
        return np.concatenate(self.values())

    def basis_free_factors(self, rtol: float | None) -> list[Matrix]:
        """Three diagonals, since the order does not matter."""
        return self.unsorted

    def factors(self, ranks: Ranks | None) -> list[Matrix]:
        """The sorted values, between the permutations that sort them."""
        orders = self.orders(ranks)
        counts, sizes = np.array(list(map(len, orders))), np.array(self.sizes)
        (block, column), row = ragged(counts), np.concatenate(orders)
        kept = (sizes.cumsum() - sizes)[block] + row
        if np.array_equal(kept, np.arange(sizes.sum())):
            return self.unsorted
        phases, values = self.unsorted[:2]
        starts = np.cumsum([0, *sizes * counts])
        u, vh = (np.zeros(starts[-1], phases.dtype) for _ in range(2))
        u[starts[block] + row * counts[block] + column] = phases[kept]
        vh[starts[block] + column * sizes[block] + row] = 1
        return [u, values[kept], vh] if self.svd else [u, values[kept]]
