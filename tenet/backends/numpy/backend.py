# Exported from notebooks/6_numpy/08_backend.py
"""The backend that NumPy tensors use by default."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenet.backends import registry
from tenet.backends.numpy.eigh import eigh
from tenet.backends.numpy.expm import expm
from tenet.backends.numpy.factorizations import Eigh, Svd, each_block, joined
from tenet.backends.numpy.move import move
from tenet.backends.numpy.qr import QR_COST, qr
from tenet.backends.numpy.svd import svd
from tenet.backends.numpy.threads import WAKES_BLAS, run_each
from tenet.backends.protocol import Backend, Kernel
from tenet.blocks.packing import Array, DType, Indices, Matrix, Packing
from tenet.cache import cached_arrays
from tenet.dense import powers
from tenet.dense.magnitude import dot, vector_norm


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
