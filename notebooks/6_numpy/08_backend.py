# %% [markdown]
# # The NumPy backend
#
# We can now fill in the [protocol](../2_blocks/07_protocol.py) a second time.
# The pattern is that of the [reference](../2_blocks/08_reference.py): split
# the buffer, treat each block, join the results. But the loop is now
# [`run_each`](01_threads.py), and the blocks go to the kernels of this part.
#
# ## Factorizations that wait to be asked
#
# The reference factorizes at once. Here nothing happens until we know the
# question, since each has its own best answer: all the factors, the leading
# ones, or only the values.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.factorizations"
"""The SVD and eigh of all the blocks of a NumPy buffer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from tenet.backends import registry
from tenet.backends.numpy.eigh import EIGH_COST, eigh
from tenet.backends.numpy.expm import expm
from tenet.backends.numpy.move import move
from tenet.backends.numpy.qr import QR_COST, qr
from tenet.backends.numpy.randomized import Sketch, sketch_blocks
from tenet.backends.numpy.svd import (
    SVD_COST,
    KnownSvd,
    StagedSvd,
    singular_values,
    svd,
    values_first,
)
from tenet.backends.numpy.threads import WAKES_BLAS, run_each
from tenet.backends.protocol import Backend, Factorization, Kernel, Ranks
from tenet.blocks.packing import Array, DType, Indices, Matrix, Packing
from tenet.cache import cached_arrays, lazy
from tenet.dense import powers
from tenet.dense.magnitude import dot, vector_norm

# %% tags=["export"]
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


# %% [markdown]
# The SVD keeps its [stages](03_svd.py) between the two questions. A
# [sketch](04_randomized.py) is the same object, with other stages in it.


# %% tags=["export"]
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


# %% [markdown]
# For `eigh` we find all the vectors in any case, and drop some afterwards.


# %% tags=["export"]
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


# %% [markdown]
# ## The rest
#
# Two operations are mere passes over memory, and for small blocks a Python
# loop would be all that we pay for. So small blocks are transposed by looking
# up each entry, and scaled by the protocol's own method.

# %% tags=["export"] module="tenet.backends.numpy.backend"
"""The backend that NumPy tensors use by default."""


def transposed(flat: Matrix, packing: Packing) -> Matrix:
    """The buffer of the transposed blocks."""
    return np.concatenate([a.T for a in packing.split(flat)], axis=None)


@cached_arrays()
def _transposition(packing: Packing) -> Indices:
    """Where each entry of the transposed blocks comes from."""
    return transposed(np.arange(packing.size), packing)


class NumpyBackend(Backend):
    """LAPACK and BLAS, with one block per core. See `Backend`."""

    name, xp = "numpy", np

    dot = staticmethod(dot)
    expm = staticmethod(expm)
    move = staticmethod(move)
    norm = staticmethod(vector_norm)
    qr_of = staticmethod(qr)
    svd = staticmethod(Svd)
    eigh = staticmethod(Eigh)

    def owns(self, array: object) -> bool:
        """Whether it is a NumPy array."""
        return isinstance(array, np.ndarray)

    def asarray(self, array: Matrix, beside: Array = None) -> Matrix:
        """The array itself."""
        return array

    def astype(self, array: Matrix, dtype: DType) -> Matrix:
        """The array in that type; itself if it has it already."""
        return array.astype(dtype, copy=False)

    def split(self, flat: Matrix, packing: Packing) -> list[Matrix]:
        """Views of the matrices."""
        return packing.split(flat)

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Matrix, ...],
        packings: tuple[Packing, ...],
        *options: object,
    ) -> list[Matrix]:
        """Share the blocks out, taking the kernel to cost about a QR."""
        results = run_each(
            lambda *matrices: kernel(self, *matrices, *options),
            list(map(Packing.split, packings, flats)),
            QR_COST * packings[0].work,
            packings[0].costs,
        )
        return joined(results)

    def power(
        self, flat: Matrix, packing: Packing, exponent: float | None
    ) -> Matrix:
        """The shared function of one matrix, with our factorizations."""
        options = exponent, vector_norm(flat), eigh, svd
        found = each_block(
            lambda a: powers.power(a, *options), flat, packing, 30
        )
        return np.concatenate(found, axis=None)

    def matmul(
        self, a: Matrix, b: Matrix, packings: Sequence[Packing]
    ) -> Matrix:
        """Each product is written straight into the result."""
        left, right, _ = packings
        result, work = np.empty(packings[2].size, a.dtype), 0.0
        if left.size * right.size >= WAKES_BLAS:  # else not worth counting
            work = 1.2 * max(packing.work for packing in packings)

        def costs() -> list[int]:
            """The multiplications in each product."""
            pairs = zip(left.shapes, right.shapes)
            return [1 + m * k * n for (m, k), (_, n) in pairs]

        kernel = np.ndarray.dot if result.size < 20_000 else np.matmul
        blocks = list(map(Packing.split, packings, (a, b, result)))
        run_each(kernel, blocks, work, costs, products=True)
        return result

    def adjoint(self, flat: Matrix, packing: Packing) -> Matrix:
        """By table for small blocks, and else block by block."""
        if packing.size < 500 * len(packing.shapes):
            return flat.take(_transposition(packing)).conj()
        return transposed(flat, packing).conj()

    def hermitian_part(
        self, flat: Matrix, packing: Packing
    ) -> Sequence[Array]:
        """Blocks that are exactly Hermitian need no arithmetic."""
        if (self.adjoint(flat, packing) == flat).all():
            return flat, 0.0
        return super().hermitian_part(flat, packing)

    def scale(
        self, flat: Matrix, packing: Packing, values: Matrix, axis: int
    ) -> Array:
        """The columns of large blocks are scaled block by block."""
        if axis == 0 or packing.size < 500 * len(packing.shapes):
            return super().scale(flat, packing, values, axis)
        result, start = np.empty_like(flat), 0
        for a, out in zip(packing.split(flat), packing.split(result)):
            np.multiply(a, values[start : start + a.shape[1]], out)
            start += a.shape[1]
        return result


BACKEND = NumpyBackend()


def register() -> None:
    """Put the backend in the registry."""
    registry.register(BACKEND)


# %% [markdown]
# ## Two paths, one answer
#
# The reference is the judge. We truncate blocks of very different sizes, so
# that each takes another route, and compare the products.

# %%
from tenet.backends.reference import ReferenceBackend

packing, ranks = Packing([(3, 5), (40, 40), (300, 120)]), (2, 0, 50)
flat = np.random.default_rng(0).normal(size=packing.size)
left = Packing((m, k) for (m, _), k in zip(packing.shapes, ranks))
right = Packing((k, n) for (_, n), k in zip(packing.shapes, ranks))


def approximation(backend: Backend) -> Matrix:
    u, s, vh = backend.svd(flat, packing).factors(ranks)
    us = backend.scale(u, left, s, axis=1)
    return backend.matmul(us, vh, (left, right, packing))


gap = abs(approximation(BACKEND) - approximation(ReferenceBackend())).max()
print(f"the two paths differ by {gap:.0e}")
assert gap < 1e-11
