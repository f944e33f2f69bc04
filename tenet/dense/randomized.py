# Exported from notebooks/2_blocks/09_randomized.py
"""Leading singular values from random sketches, refined until accurate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tenet.dense import drivers, singular
from tenet.dense.magnitude import vector_norm
from tenet.dense.numpy_backend import SVD_COST, cubic
from tenet.dense.packing import Matrix, Packing
from tenet.dense.threads import run_each


class Sketch(NamedTuple):
    """``a = u @ diag(s) @ vh + e``, with ``u† e = 0``.

    `residual` is the norm of e. `drift` has the norm of ``e @ v`` for each
    right vector, relative to ``s[0]``; it is None for a full SVD.
    """

    u: Matrix
    s: Matrix
    vh: Matrix
    residual: float
    drift: Matrix | None

    @property
    def staged(self) -> singular.Staged:
        return singular.finished(self.u, self.s, self.vh)


def sketch(a: Matrix, start: Matrix) -> Sketch:
    """Sketch a matrix with the columns of `start`, if that is worthwhile."""
    if 2 * start.shape[1] > min(a.shape):
        return Sketch(*singular.svd(a), 0.0, None)
    q, _ = drivers.qr(a @ start)
    z, _ = drivers.qr((q.conj().T @ a).conj().T)
    q, _ = drivers.qr(a @ z)
    small = q.conj().T @ a
    x, s, vh = singular.svd(small)
    e = a - q @ small
    drift = np.linalg.norm(e @ vh.conj().T / (s[0] or 1), axis=0)
    return Sketch(q @ x, s, vh, float(vector_norm(e.ravel())), drift)


SPARE = 8  # columns beyond the rank, at the least


def settled(found: Sketch, rank: int) -> bool:
    """Whether the leading `rank` values are all but optimal."""
    _, s, _, residual, drift = found
    if drift is None or not s[0]:
        return True
    if rank + SPARE // 2 > len(s):
        return False
    s, rank = s / s[0], max(rank, 1)
    discarded = (residual / float(found.s[0])) ** 2 + s[rank:] @ s[rank:]
    gain, rounding = drift[:rank] @ drift[:rank], 10 * np.finfo(s.dtype).eps
    if gain <= rank * rounding**2:
        return True
    return bool(
        gain * s[rank - 1] ** 2
        <= 0.005 * discarded * (s[rank - 1] ** 2 - s[-1] ** 2)
    )


def sketch_blocks(
    flat: Matrix,
    packing: Packing,
    guess: Sequence[float],
    ranks_of: Callable[[list[Sketch]], Sequence[int]],
    rng: np.random.Generator,
) -> list[Sketch]:
    """Sketches of all blocks, settled at the ranks that they lead to."""
    blocks = packing.split(flat)
    found = [Sketch(a[:, :0], np.empty(0), a[:0], 0, None) for a in blocks]
    widths = {i: int(1.15 * rank) + SPARE for i, rank in enumerate(guess)}
    while widths:
        starts = []
        for i, width in widths.items():
            known, n = found[i].vh.conj().T, blocks[i].shape[1]
            fresh = (
                rng.standard_normal((n, min(width, n) - known.shape[1])) / n
            )
            starts.append(np.hstack([known, fresh], dtype=flat.dtype))
        jobs = [blocks[i] for i in widths], starts
        work = SVD_COST * packing.work // 4
        for i, result in zip(widths, run_each(sketch, jobs, work, cubic)):
            found[i] = result
        widths = {
            i: int(1.5 * max(len(each.s), rank)) + SPARE
            for i, (each, rank) in enumerate(zip(found, ranks_of(found)))
            if not settled(each, rank)
        }
    return found
