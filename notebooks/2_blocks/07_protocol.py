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

# %% tags=["export", "hide-input"] module="tenet.backends.protocol"
"""What the rest of tenet asks of an array library."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from tenet.arguments import as_choice
from tenet.blocks.packing import Array, Packing
from tenet.blocks.plans import Plan
from tenet.cache import cached

# %% tags=["export"]
Kernel: TypeAlias = Callable[..., tuple[Array, ...]]
Ranks: TypeAlias = tuple[int, ...]
Job: TypeAlias = tuple[str, Packing, Ranks | None]  # a method, its arguments

# What each factor spans: the rows (0), the columns (1) or the bond (2).
FACTORS = {"svd": ((0, 2), (2, 2), (2, 1)), "eigh": ((2, 2), (0, 2))}


@cached(most=64)
def results_of(job: Job, dtype: Any) -> list[tuple[Packing, Any]]:
    """The packing and type of each factor. The values come as rows."""
    name, packing, ranks = job
    sizes = *zip(*packing.shapes), ranks or tuple(map(min, packing.shapes))
    return [
        (Packing((1, k) for k in sizes[2]), np.finfo(dtype).dtype)
        if i == j
        else (Packing(zip(sizes[i], sizes[j])), dtype)
        for i, j in FACTORS[name]
    ]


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
        results: tuple[Packing, ...] = (),
    ) -> Sequence[Array]:
        """Buffers of ``kernel(backend, *matrices, *options)``.

        Giving the packings of the `results` saves a copy. It is allowed only
        if they have the type of the first buffer.
        """

    def svd(
        self, flat: Array, packing: Packing, ranks: Ranks | None
    ) -> Sequence[Array]:
        """Buffers of u, s and vh, for the largest `ranks` values.

        `s` holds the values, or under a JAX trace whole matrices.
        """

    def basis_free_svd(
        self, flat: Array, packing: Packing, rtol: float | None
    ) -> Sequence[Array]:
        """The whole `svd`, with derivatives that suit only one product.

        That is the pseudo-inverse with this `rtol`, or the polar factors.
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

    def beside(self, flat: Array, other: Array) -> Array:
        """A NumPy buffer as this backend's, on the device of `other`."""

    def adjoint(self, flat: Array, packing: Packing) -> Array: ...
    def diagonal(self, values: Array, packing: Packing) -> Array: ...
    def dot(self, a: Array, b: Array) -> Array: ...
    def eigvals(self, a: Array) -> Array: ...
    def expm(self, flat: Array, packing: Packing) -> Array: ...
    def move(self, flat: Array, plan: Plan) -> Array: ...
    def norm(self, flat: Array) -> Array: ...
    def qr(self, a: Array, complete: bool = False) -> tuple[Array, Array]: ...


class TracingBackend(Backend, Protocol):
    """What a backend needs besides, if it can hide its values."""

    def funm(
        self, flat: Array, hermitian: Array, packing: Packing, f: Any
    ) -> Array:
        """f of the spectrum of `flat` if diagonal, or else of `hermitian`."""


BACKENDS: dict[str, Backend] = {}


def get_backend(name: str) -> Backend:
    """The backend called "numpy" or "jax", imported on first use."""
    as_choice(name, "the backend", ("numpy", "jax"))
    if name not in BACKENDS:
        module = importlib.import_module(f"tenet.backends.{name}.backend")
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
# Everything here is one pattern: split the buffer, run a driver on each block,
# join the results. For large blocks, `fill` has each thread write its result
# straight into the buffer. The `schedule` that is handed along holds the last
# arguments of [`run_each`](../6_numpy/01_threads.py). Truncation must
# see all the values
# before it can choose the ranks, so the two halves of the SVD and of `eigh`
# are also available apart.

# %% tags=["export"] module="tenet.backends.numpy.backend"
"""The dense kernels on NumPy."""

from tenet.backends.numpy import drivers
from tenet.backends.numpy import expm as exponential
from tenet.backends.numpy import move as boxes
from tenet.backends.numpy import svd as singular
from tenet.backends.numpy.threads import WAKES_BLAS, run_each
from tenet.blocks.packing import Indices, Matrix, join
from tenet.cache import cached_arrays
from tenet.dense import powers
from tenet.dense.magnitude import dot, vector_norm

Blocks: TypeAlias = Sequence[tuple[Matrix, ...]]

# Rough costs of a factorization, in matrix products of the same size.
SVD_COST, EIGH_COST, KERNEL_COST = 45, 28, 7
LARGE_BUFFER = 50_000  # entries, from which a second copy is felt


def join_all(blocks: Blocks, size: int) -> list[Matrix]:
    """One buffer for each of the results; about `size` entries in each."""
    if size < 100 * len(blocks):
        return list(map(join, zip(*blocks)))
    return [np.concatenate(x, axis=None) for x in zip(*blocks)]


def fill(
    kernel: Kernel,
    columns: Sequence[Sequence[Any]],
    results: Sequence[tuple[Packing, Any]],
    *schedule: Any,
) -> list[Matrix]:
    """Like `run_each`, but each result goes to its buffer as it comes.

    `results` has the packing and the type of each buffer.
    """
    buffers = [np.empty(packing.size, dtype) for packing, dtype in results]

    def store(block: int, *arguments: Any) -> None:
        for buffer, (packing, _), result in zip(
            buffers, results, kernel(*arguments)
        ):
            span, shape = packing.parts[block]
            buffer[span].reshape(shape)[...] = result

    run_each(store, (range(len(columns[0])), *columns), *schedule)
    return buffers


def factors_of(
    kernel: Kernel,
    columns: Sequence[Sequence[Any]],
    flat: Matrix,
    job: Job,
    *schedule: Any,
) -> list[Matrix]:
    """The buffers of a job's factors, from a kernel for one block."""
    if flat.size < LARGE_BUFFER:
        return join_all(run_each(kernel, columns, *schedule), flat.size)
    return fill(kernel, columns, results_of(job, flat.dtype), *schedule)


def svd_stages(flat: Matrix, packing: Packing) -> list[singular.Staged]:
    blocks, work = (packing.split(flat),), SVD_COST * packing.work
    return run_each(singular.staged, blocks, work, packing.costs)


def finish_svd(
    stages: list[singular.Staged], ranks: Ranks, flat: Matrix, packing: Packing
) -> list[Matrix]:
    def finish(stage: singular.Staged, rank: int) -> tuple[Matrix, ...]:
        u, vh = stage[1](rank)
        return u, stage[0][:rank], vh

    def costs() -> list[int]:
        return [1 + k * m * n for k, (m, n) in zip(ranks, packing.shapes)]

    job, work = ("svd", packing, ranks), 3 * packing.work
    return factors_of(finish, (stages, ranks), flat, job, work, costs, True)


def eigh_blocks(flat: Matrix, packing: Packing) -> Blocks:
    blocks, work = (packing.split(flat),), EIGH_COST * packing.work
    return run_each(drivers.eigh, blocks, work, packing.costs)


def finish_eigh(
    blocks: Blocks, ranks: Ranks, packing: Packing
) -> list[Matrix]:
    kept = [
        (-abs(w)).argsort(kind="stable")[:rank]
        for (w, _), rank in zip(blocks, ranks)
    ]
    blocks = [(w[k], v[:, k]) for (w, v), k in zip(blocks, kept)]
    return join_all(blocks, packing.size)


def transposed(flat: Matrix, packing: Packing) -> Matrix:
    blocks = packing.split(flat)
    if packing.size < 4 * LARGE_BUFFER:
        return join_all([(a.T,) for a in blocks], packing.size)[0]
    results = [(Packing(a.T.shape for a in blocks), flat.dtype)]
    work = boxes.COPY_COST * flat.size
    return fill(lambda a: (a.T,), (blocks,), results, work, packing.costs)[0]


@cached_arrays()
def transposition(packing: Packing) -> Indices:
    return transposed(np.arange(packing.size), packing)


def product_work(*packings: Packing) -> int:
    if packings[0].size * packings[1].size < WAKES_BLAS:
        return 0  # too little to be worth counting
    return max(packing.work for packing in packings)


class NumpyBackend:
    name = "numpy"
    xp: Any = np

    dot = staticmethod(dot)
    eigvals = staticmethod(drivers.eigvals)
    frozen: Any = staticmethod(np.asarray)
    move = staticmethod(boxes.move)
    expm = staticmethod(exponential.expm)
    norm = staticmethod(vector_norm)
    power = staticmethod(powers.power)
    qr = staticmethod(drivers.qr)

    def is_traced(self, flat: Matrix) -> bool:
        return False

    def beside(self, flat: Matrix, other: Matrix) -> Matrix:
        return flat

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Matrix, ...],
        packings: tuple[Packing, ...],
        *options: Any,
        results: tuple[Packing, ...] = (),
    ) -> list[Matrix]:
        first, kernel = packings[0], functools.partial(kernel, self)
        columns = [
            *map(Packing.split, packings, flats),
            *[(x,) * len(first.shapes) for x in options],
        ]
        schedule = KERNEL_COST * first.work, first.costs
        if not results or first.size < LARGE_BUFFER:
            return join_all(run_each(kernel, columns, *schedule), first.size)
        typed = [(packing, flats[0].dtype) for packing in results]
        return fill(kernel, columns, typed, *schedule)

    def svd(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        if ranks:
            return finish_svd(svd_stages(flat, packing), ranks, flat, packing)
        blocks, job = (packing.split(flat),), ("svd", packing, None)
        if packing.size <= drivers.SMALL:  # there is nothing to decide
            found = list(map(singular.by_qr_iteration, *blocks))
            return join_all(found, packing.size)
        work = SVD_COST * packing.work
        return factors_of(singular.svd, blocks, flat, job, work, packing.costs)

    def basis_free_svd(
        self, flat: Matrix, packing: Packing, rtol: float | None
    ) -> list[Matrix]:
        return self.svd(flat, packing, None)

    def eigh(
        self, flat: Matrix, packing: Packing, ranks: Ranks | None
    ) -> list[Matrix]:
        if ranks:
            return finish_eigh(eigh_blocks(flat, packing), ranks, packing)
        blocks, job = (packing.split(flat),), ("eigh", packing, None)
        work = EIGH_COST * packing.work
        return factors_of(drivers.eigh, blocks, flat, job, work, packing.costs)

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
            1.2 * product_work(*packings),
            lambda: [
                1 + m * k * n
                for (m, k), (_, n) in zip(
                    packings[0].shapes, packings[1].shapes
                )
            ],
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
