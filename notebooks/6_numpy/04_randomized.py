# %% [markdown]
# # A few singular values of many
#
# A full SVD costs $n^3$, however little of it we keep. If we want only $k\ll
# n$ values, random vectors offer a shortcut. Multiplying by $A$ stretches each
# singular direction by its $\sigma$, so the images of a few more than $k$
# random vectors nearly span the leading directions. A round trip through
# $A^\dagger$ and $A$ sharpens the stretch to $\sigma^3$. With $Q$ an
# orthonormal basis of the result,
#
# $$A = Q\,(Q^\dagger A) + E,$$
#
# and only the small matrix $Q^\dagger A$ needs an SVD. We call the outcome a
# *sketch*. Its residual $E$ is computed, not estimated.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.randomized"
"""Leading singular values from random sketches, refined until accurate."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tenet.backends.numpy.qr import qr
from tenet.backends.numpy.svd import SVD_COST, KnownSvd, svd
from tenet.backends.numpy.threads import run_each
from tenet.blocks.packing import Matrix, Packing
from tenet.dense.magnitude import vector_norm
from tenet.dense.scaling import exponent_of, rescaled


# %% tags=["export"]
@dataclass
class Sketch(KnownSvd):
    """``a = u @ diag(s) @ vh + e``, with ``u† e = 0``.

    `residual` is the norm of e. `drift` estimates the norm of ``e @ v`` for
    each right vector, relative to ``s[0]``; it is None for a full SVD.
    """

    residual: float
    drift: Matrix | None


PROBES = 16


def _worth_sketching(a: Matrix, width: int) -> bool:
    """Whether a sketch of this width is cheaper than a full SVD."""
    return bool(2 * width <= min(a.shape))


def _sketch(a: Matrix, width: int, known: Matrix, noise: Matrix) -> Sketch:
    """Sketch a matrix from `known` right vectors and some `noise`."""
    if not _worth_sketching(a, width):
        return Sketch(*svd(a), 0.0, None)
    fresh = noise[: a.shape[1], PROBES : PROBES + width - len(known)]
    start = np.hstack([known.conj().T, fresh / len(fresh)], dtype=a.dtype)
    q, _ = qr(a @ start)
    z = (q.conj().T @ a).conj().T
    q, _ = qr(a @ rescaled(z, -exponent_of(z)))
    small = q.conj().T @ a
    x, s, vh = svd(small)
    e = q @ small
    e -= a
    # A few random rows measure the columns of e @ v well enough.
    rows = noise[: len(a), :PROBES].T.astype(a.dtype) @ e @ vh.conj().T
    drift = np.linalg.norm(rows / (s[0] or 1), axis=0) / PROBES**0.5
    return Sketch(q @ x, s, vh, float(vector_norm(e.ravel())), drift)


# %% [markdown]
# ## When is a sketch good enough?
#
# A true singular vector satisfies $Av = \sigma u$. Ours miss by $Ev$, and
# $\lVert Ev\rVert^2$ is the weight that one more multiplication would capture.
# Further ones would capture less and less, like a geometric series whose ratio
# is the decay of the spectrum across the sketch. We accept a sketch when that
# whole series is under one percent of the weight that is discarded anyway.

# %% tags=["export"]
SPARE = 8  # columns beyond the rank, at the least


def _settled(found: Sketch, rank: int) -> bool:
    """Whether the leading `rank` values are all but optimal."""
    s, residual, drift = found.s, found.residual, found.drift
    if drift is None or not s[0]:
        return True
    if rank + SPARE // 2 > len(s):
        return False
    s, rank = s / s[0], max(rank, 1)
    discarded = (residual / float(found.s[0])) ** 2 + s[rank:] @ s[rank:]
    gain, rounding = drift[:rank] @ drift[:rank], 10 * np.finfo(s.dtype).eps
    if gain <= rank * rounding**2:
        return True
    last = s[rank - 1] ** 2
    return bool(gain * last <= 0.01 * discarded * (last - s[-1] ** 2))


# %% [markdown]
# With many blocks we may not know beforehand how many values each will keep.
# So we guess, ask a callback for the ranks that those sketches suggest, and
# widen every sketch that is not settled, reusing the vectors found so far. On
# a flat spectrum this ends in a full SVD: slow, but never wrong.


# %% tags=["export"]
def _draw_noise(
    blocks: Sequence[Matrix], widths: dict[int, int], rng: np.random.Generator
) -> list[Matrix]:
    """Noise for each block in `widths`: views of the same random numbers."""
    shapes = [
        (max(blocks[i].shape), PROBES + width)
        if _worth_sketching(blocks[i], width)
        else (0, 0)
        for i, width in widths.items()
    ]
    numbers = rng.uniform(-(3**0.5), 3**0.5, max(m * n for m, n in shapes))
    return [numbers[: m * n].reshape(m, n) for m, n in shapes]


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
        jobs = [
            (blocks[i], widths[i], found[i].vh, noise)
            for i, noise in zip(widths, _draw_noise(blocks, widths, rng))
        ]
        work = SVD_COST * packing.work // 4
        costs = Packing(packing.shapes[i] for i in widths).costs
        results = run_each(_sketch, list(zip(*jobs)), work, costs)
        for i, result in zip(widths, results):
            found[i] = result
        widths = {
            i: int(1.5 * max(len(each.s), rank)) + SPARE
            for i, (each, rank) in enumerate(zip(found, ranks_of(found)))
            if not _settled(each, rank)
        }
    return found


# %% [markdown]
# We keep 20 values of 300, from spectra that range from steep to nearly flat.
# The error is always within one percent of the best possible. What changes is
# how wide the sketch has to grow.

# %%
rng = np.random.default_rng(0)
x, y = (np.linalg.qr(rng.normal(size=(300, 300)))[0] for _ in "xy")
rates, widths = np.geomspace(0.5, 0.001, 10), []
for rate in rates:
    values = np.exp(-rate * np.arange(300))
    a = x * values @ y
    (found,) = sketch_blocks(
        a.ravel(), Packing([a.shape]), [20], lambda _: [20], rng
    )
    u, s, vh = found.leading(20)
    error = np.linalg.norm(a - u * s @ vh)
    assert error < 1.01 * np.linalg.norm(values[20:])
    widths.append(len(found.s))
assert widths[0] == 31 and widths[-1] > 31

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 2.6), layout="constrained")
ax.semilogx(rates, widths, "o-")
ax.set(xlabel="decay rate of the spectrum", ylabel="final width", ylim=0)
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. What is the residual of a sketch that is wider than the matrix's rank?

# %% tags=["hide-cell"]
low, noise = x[:, :5] @ y[:5], rng.normal(size=(300, 40))
# Only rounding: the sketch is exact.
assert _sketch(low, 10, low[:0], noise).residual < 1e-13

# %% [markdown]
# 2. Can a sketch overestimate a singular value?

# %% tags=["hide-cell"]
# No: it is the SVD of a projection, which can only shorten vectors.
assert (_sketch(a, 10, a[:0], noise).s < values[:10]).all()
