# %% [markdown]
# # Backends
#
# Every decomposition in this book is written once, and runs on NumPy and
# on JAX. The two differ only in a short list of dense kernels, which we
# call a *backend*.
#
# Its central method is `blockwise`. It takes a function of plain matrices
# and applies it to every block of a buffer: on NumPy across threads, on JAX
# in batches. The SVD and `eigh` have methods of their own, because they can
# be cut short to given ranks.

# %% tags=["export", "hide-input"] module="tenet.dense.backend"
"""What the rest of tenet asks of an array library."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from tenet.arguments import as_choice
from tenet.dense.boxes import Plan
from tenet.dense.packing import Array, Packing

# %% tags=["export"]
Kernel: TypeAlias = Callable[..., tuple[Array, ...]]
Ranks: TypeAlias = tuple[int, ...]


class Backend(Protocol):
    """Dense kernels. `flat` is a buffer, and `a` is one matrix."""

    name: str
    xp: Any  # numpy or jax.numpy

    def is_traced(self, flat: Array) -> bool:
        """Whether the values are hidden by jit, grad or vmap."""

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Array, ...],
        packings: tuple[Packing, ...],
        *options: Any,
    ) -> Sequence[Array]:
        """Buffers of ``kernel(backend, *matrices, *options)``."""

    def svd(
        self, flat: Array, packing: Packing, ranks: Ranks | None
    ) -> Sequence[Array]:
        """Buffers of u, s and vh, for the largest `ranks` values.

        `s` holds the values, or under a JAX trace whole matrices.
        """

    def eigh(
        self, flat: Array, packing: Packing, ranks: Ranks | None
    ) -> Sequence[Array]:
        """Buffers of w and v: all, or the `ranks` of largest magnitude."""

    def matmul(self, a: Array, b: Array, packings: Sequence[Packing]) -> Array:
        """Products; `packings` describe `a`, `b` and the result."""

    def power(
        self, flat: Array, packing: Packing, exponent: float | None
    ) -> Array:
        """Principal powers, or logarithms if `exponent` is None."""

    def frozen(self, flat: Array) -> Array:
        """The same values, with no derivative."""

    def adjoint(self, flat: Array, packing: Packing) -> Array: ...
    def diagonal(self, values: Array, packing: Packing) -> Array: ...
    def eigvals(self, a: Array) -> Array: ...
    def expm(self, flat: Array, packing: Packing) -> Array: ...
    def move(self, flat: Array, plan: Plan) -> Array: ...
    def norm(self, flat: Array) -> Array: ...
    def qr(self, a: Array, complete: bool = False) -> tuple[Array, Array]: ...


BACKENDS: dict[str, Backend] = {}


def get_backend(name: str) -> Backend:
    """The backend called "numpy" or "jax", imported on first use."""
    as_choice(name, "the backend", ("numpy", "jax"))
    if name not in BACKENDS:
        module = importlib.import_module(f"tenet.dense.{name}_backend")
        BACKENDS[name] = cast("Backend", module.BACKEND)
    return BACKENDS[name]


def backend_of(*flats: Array) -> Backend:
    """The backend for these buffers: JAX if any of them is JAX's."""
    name = "numpy"
    for flat in flats:
        if type(flat) is not np.ndarray:
            name = "jax"
        if flat.ndim != 1:
            raise ValueError("this is a batch of tensors; use it in jax.vmap")
    return BACKENDS.get(name) or get_backend(name)


# %% [markdown]
# ## The NumPy backend
#
# Everything here is one pattern: split the buffer, run a driver on each
# block, join the results. Truncation must see all the values before it can
# choose the ranks, so the two halves of the SVD and of `eigh` are also
# available apart.

# %% tags=["export"] module="tenet.dense.numpy_backend"
"""The dense kernels on NumPy."""

from tenet.cache import cache_bytes
from tenet.dense import boxes, drivers, exponential, powers, singular
from tenet.dense.magnitude import vector_norm
from tenet.dense.packing import Indices, Matrix, join
from tenet.dense.threads import run_each

Blocks: TypeAlias = list[tuple[Matrix, ...]]

# Rough costs of a factorization, in matrix products of the same size.
SVD_COST, EIGH_COST, KERNEL_COST = 45, 28, 7
LARGE_BUFFER = 50_000  # entries, from which a second copy is felt


def cubic(a: Matrix, *_: Any) -> int:
    return 1 + a.size * int(min(a.shape) + 100)  # small blocks run slower


def linear(a: Matrix, *_: Any) -> int:
    return 1 + a.size


def join_all(blocks: Blocks, size: int) -> list[Matrix]:
    """One buffer for each of the results; about `size` entries in each."""
    if size < 100 * len(blocks):
        return list(map(join, zip(*blocks)))
    if size < LARGE_BUFFER:
        return [np.concatenate(x, axis=None) for x in zip(*blocks)]
    shapes = [
        [np.atleast_2d(x).shape for x in result] for result in zip(*blocks)
    ]
    dtypes = [x.dtype for x in blocks[0]]
    work = boxes.COPY_COST * size * len(dtypes)
    return fill(lambda *x: x, list(zip(*blocks)), shapes, dtypes, work, linear)


def fill(
    kernel: Kernel,
    columns: Any,
    shapes: Any,
    dtypes: Any,
    work: int,
    cost: Any,
) -> list[Matrix]:
    """Like `run_each`, but each result goes to its buffer as it comes."""
    packings = list(map(Packing, shapes))
    buffers = [np.empty(p.size, dtype) for p, dtype in zip(packings, dtypes)]

    def store(views: tuple[Matrix, ...], *arguments: Any) -> None:
        for view, result in zip(views, kernel(*arguments)):
            view[...] = result

    views = list(zip(*map(Packing.split, packings, buffers)))
    run_each(
        store, (views, *columns), work, lambda _, *x: cost(*x), products=True
    )
    return buffers


def svd_into(
    kernel: Kernel,
    columns: Any,
    flat: Matrix,
    packing: Packing,
    ranks: Ranks | None,
    work: int,
    cost: Any,
) -> list[Matrix]:
    if packing.size < LARGE_BUFFER:
        found = run_each(
            kernel, columns, work, cost, products=kernel is finish
        )
        return join_all(found, packing.size)
    rows, cols = zip(*packing.shapes)
    ranks = ranks or tuple(map(min, packing.shapes))
    shapes = zip(rows, ranks), [(1, k) for k in ranks], zip(ranks, cols)
    dtypes = flat.dtype, flat.real.dtype, flat.dtype
    return fill(kernel, columns, shapes, dtypes, work, cost)


def svd_stages(flat: Matrix, packing: Packing) -> list[singular.Staged]:
    blocks = (packing.split(flat),)
    return run_each(singular.staged, blocks, SVD_COST * packing.work, cubic)


def finish(stage: singular.Staged, rank: int) -> tuple[Matrix, ...]:
    u, vh = stage[1](rank)
    return u, stage[0][:rank], vh


def finish_svd(
    stages: list[singular.Staged], ranks: Ranks, flat: Matrix, packing: Packing
) -> list[Matrix]:
    def cost(stage: singular.Staged, rank: int) -> int:
        return 1 + rank * len(stage[0]) ** 2

    return svd_into(
        finish, (stages, ranks), flat, packing, ranks, 3 * packing.work, cost
    )


def eigh_blocks(flat: Matrix, packing: Packing) -> Blocks:
    blocks = (packing.split(flat),)
    return run_each(drivers.eigh, blocks, EIGH_COST * packing.work, cubic)


def finish_eigh(
    blocks: Blocks, ranks: Ranks | None, packing: Packing
) -> list[Matrix]:
    if ranks:
        kept = [
            (-abs(w)).argsort(kind="stable")[:rank]
            for (w, _), rank in zip(blocks, ranks)
        ]
        blocks = [(w[k], v[:, k]) for (w, v), k in zip(blocks, kept)]
    return join_all(blocks, packing.size)


def transposed(flat: Matrix, packing: Packing) -> Matrix:
    return join_all([(a.T,) for a in packing.split(flat)], packing.size)[0]


@cache_bytes(2**24)
def transposition(packing: Packing) -> Indices:
    return transposed(np.arange(packing.size), packing)


class NumpyBackend:
    name = "numpy"
    xp: Any = np

    eigvals = staticmethod(drivers.eigvals)
    frozen: Any = staticmethod(np.asarray)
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
        count = len(packings[0].shapes)
        results = run_each(
            functools.partial(kernel, self),
            [
                *map(Packing.split, packings, flats),
                *[(x,) * count for x in options],
            ],
            KERNEL_COST * packings[0].work,
            cubic,
        )
        return join_all(results, packings[0].size)

    def svd(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        if ranks:
            return finish_svd(svd_stages(flat, packing), ranks, flat, packing)
        blocks, work = (packing.split(flat),), SVD_COST * packing.work
        return svd_into(singular.svd, blocks, flat, packing, None, work, cubic)

    def eigh(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        return finish_eigh(eigh_blocks(flat, packing), ranks, packing)

    def matmul(
        self, a: Matrix, b: Matrix, packings: Sequence[Packing]
    ) -> Matrix:
        if a.dtype != b.dtype:
            dtype = np.promote_types(a.dtype, b.dtype)
            a, b = a.astype(dtype, copy=False), b.astype(dtype, copy=False)
        result = np.empty(packings[2].size, a.dtype)
        run_each(
            np.ndarray.dot if result.size < 20_000 else np.matmul,
            list(map(Packing.split, packings, (a, b, result))),
            1.2 * max(packings[0].work, packings[1].work, packings[2].work),
            lambda x, y, _: 1 + x.size * y.shape[1],
            products=True,
        )
        return result

    def adjoint(self, flat: Matrix, packing: Packing) -> Matrix:
        if packing.size < 500 * len(packing.shapes):
            return flat.take(transposition(packing)).conj()
        return transposed(flat, packing).conj()

    def diagonal(self, values: Matrix, packing: Packing) -> Matrix:
        flat = np.zeros(packing.size, values.dtype)
        flat[packing.diagonal] = values
        return flat


BACKEND: Backend = NumpyBackend()

# %% [markdown]
# A kernel is an ordinary function of matrices. This one finds each block's
# projector onto its column space, and would run unchanged under JAX.


# %%
def projector(backend: Backend, a: Array) -> tuple[Array]:
    q, _ = backend.qr(a)
    return (q @ q.conj().T,)


packing = Packing([(3, 2), (4, 1)])
flat = np.random.default_rng(0).normal(size=packing.size)
(result,) = BACKEND.blockwise(projector, (flat,), (packing,))
for p, a in zip(Packing([(3, 3), (4, 4)]).split(result), packing.split(flat)):
    assert np.allclose(p @ a, a) and np.allclose(p @ p, p)

u, s, vh = BACKEND.svd(flat, packing, ranks=(1, 0))
assert (u.size, s.size, vh.size) == (3, 1, 2)
