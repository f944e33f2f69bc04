# Exported from notebooks/2_blocks/07_backend.py
"""The dense kernels on NumPy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from tenet.cache import cache_bytes
from tenet.dense import boxes, drivers, exponential, powers
from tenet.dense.backend import (
    Backend,
    Kernel,
    Ranks,
)
from tenet.dense.magnitude import vector_norm
from tenet.dense.packing import Indices, Matrix, Packing, join
from tenet.dense.threads import run_each

Blocks: TypeAlias = list[tuple[Matrix, ...]]

# Rough costs of a factorization, in matrix products of the same size.
SVD_COST, EIGH_COST, KERNEL_COST = 30, 20, 10


def cubic(a: Matrix, *_: Any) -> int:
    return 1 + a.size * int(min(a.shape) + 100)  # small blocks run slower


def svd_blocks(flat: Matrix, packing: Packing) -> Blocks:
    blocks = (packing.split(flat),)
    return run_each(drivers.svd, blocks, SVD_COST * packing.work, cubic)


def join_svd(factors: Blocks, ranks: Ranks | None) -> list[Matrix]:
    if ranks:
        factors = [
            (u[:, :rank], s[:rank], vh[:rank])
            for (u, s, vh), rank in zip(factors, ranks)
        ]
    return list(map(join, zip(*factors)))


def eigh_blocks(flat: Matrix, packing: Packing) -> Blocks:
    blocks = (packing.split(flat),)
    return run_each(drivers.eigh, blocks, EIGH_COST * packing.work, cubic)


def join_eigh(factors: Blocks, ranks: Ranks | None) -> list[Matrix]:
    if ranks:
        kept = [
            (-abs(w)).argsort(kind="stable")[:rank]
            for (w, _), rank in zip(factors, ranks)
        ]
        factors = [(w[k], v[:, k]) for (w, v), k in zip(factors, kept)]
    return list(map(join, zip(*factors)))


def transposed(flat: Matrix, packing: Packing) -> Matrix:
    return join([block.T for block in packing.split(flat)])


@cache_bytes(2**24)
def transposition(packing: Packing) -> Indices:
    return transposed(np.arange(packing.size), packing)


class NumpyBackend:
    name = "numpy"
    xp: Any = np

    move = staticmethod(boxes.move)
    expm = staticmethod(exponential.expm)
    norm = staticmethod(vector_norm)
    power = staticmethod(powers.power)
    qr = staticmethod(drivers.qr)

    def is_traced(self, flat: Matrix) -> bool:
        return False

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Matrix, ...],
        packings: tuple[Packing, ...],
        *options: Any,
    ) -> list[Matrix]:
        results = run_each(
            lambda *matrices: kernel(self, *matrices, *options),
            list(map(Packing.split, packings, flats)),
            KERNEL_COST * packings[0].work,
            cubic,
        )
        return list(map(join, zip(*results)))

    def svd(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        return join_svd(svd_blocks(flat, packing), ranks)

    def eigh(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        return join_eigh(eigh_blocks(flat, packing), ranks)

    def matmul(
        self, a: Matrix, b: Matrix, packings: Sequence[Packing]
    ) -> Matrix:
        if a.dtype != b.dtype:
            dtype = np.promote_types(a.dtype, b.dtype)
            a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        result = np.empty(packings[2].size, a.dtype)
        run_each(
            np.dot,
            list(map(Packing.split, packings, (a, b, result))),
            max(packings[0].work, packings[1].work, packings[2].work),
            lambda x, y, _: 1 + x.size * y.shape[1],
        )
        return result

    def adjoint(self, flat: Matrix, packing: Packing) -> Matrix:
        if packing.size < boxes.ENTRIES_PER_LOOP * len(packing.shapes):
            return flat.take(transposition(packing)).conj()
        return transposed(flat, packing).conj()

    def diagonal(self, values: Matrix, packing: Packing) -> Matrix:
        flat = np.zeros(packing.size, values.dtype)
        flat[packing.diagonal] = values
        return flat


BACKEND: Backend = NumpyBackend()
