# %% [markdown]
# # Full blocks and diagonal ones
#
# The $S$ of an SVD is diagonal. Storing its zeros would waste memory, and
# multiplying by them would make `U @ S` as dear as a product of full matrices.
# So there are two kinds of storage. `Blocks` holds every entry, and `Diagonal`
# only the diagonals.
#
# Both have the same methods. An operation on tensors just calls one, and never
# asks which kind it has. Nor can a user tell, except by the clock: equal
# entries give equal results.
#
# ## The factors of a diagonal
#
# To factorize a diagonal matrix is to sort it. The vectors are columns of the
# identity, and in an SVD those of $U$ take up the phases of the entries. If
# the entries are in order already, even the vectors are diagonal.

# %% tags=["export", "hide-input"] module="tenet.blocks.sorting"
"""The SVD and eigendecomposition of diagonal blocks."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import numpy as np

from tenet.backends.protocol import Backend, Factorization, Kernel, Ranks
from tenet.backends.registry import backend_of, dtype_of, promoted
from tenet.blocks.packing import Array, DType, Matrix, Packing, ragged
from tenet.blocks.plans import Plan
from tenet.dense.powers import of_diagonals


# %% tags=["export"]
def polar_form(values: Matrix) -> tuple[Matrix, Matrix]:
    """The phases of some numbers, 1 for a zero, and their magnitudes."""
    return np.where(values == 0, 1, np.sign(values)), abs(values)


class Sorting(Factorization):
    """The SVD, or the eigendecomposition, of diagonal blocks."""

    def __init__(self, array: Array, sizes: list[int], is_svd: bool) -> None:
        """`array` holds the diagonals, which have these `sizes`."""
        self.array, self.backend = array, backend_of(array)
        self.sizes, self.is_svd = sizes, is_svd
        entries = self.backend.to_host(array)
        ones = np.ones_like(entries)
        self.unsorted = (
            (*polar_form(entries), ones) if is_svd else (ones, entries.real)
        )

    def values(self) -> list[Matrix]:
        """The magnitudes or the entries of each block, as they stand."""
        parts = np.split(self.unsorted[1], np.cumsum(self.sizes)[:-1])
        return [x[order] for x, order in zip(parts, self.orders(None))]

    def orders(self, ranks: Ranks | None) -> list[Matrix]:
        """For each block, the indices that sort and cut its values."""
        keys = self.unsorted[1]
        keys = -abs(keys) if self.is_svd or ranks else keys
        parts = np.split(keys, np.cumsum(self.sizes)[:-1])
        counts = ranks or self.sizes
        return [x.argsort(kind="stable")[:k] for x, k in zip(parts, counts)]

    def spectrum(self) -> Array:
        """The sorted values."""
        return self.backend.asarray(np.concatenate(self.values()), self.array)

    def basis_free_factors(self, rtol: float | None) -> list[Array]:
        """Three diagonals, since the order does not matter."""
        return [self.backend.asarray(x.copy(), self.array) for x in self.unsorted]

    def factors(self, ranks: Ranks | None) -> list[Array]:
        """The sorted values, between the permutations that sort them."""
        orders = self.orders(ranks)
        counts, sizes = np.array(list(map(len, orders))), np.array(self.sizes)
        (block, column), row = ragged(counts), np.concatenate(orders)
        kept = (sizes.cumsum() - sizes)[block] + row
        if np.array_equal(kept, np.arange(sizes.sum())):
            return self.basis_free_factors(None)
        phases, values = self.unsorted[:2]
        packing = Packing(zip(self.sizes, counts.tolist()))
        starts = np.array(packing.bounds)[block]
        u, vh = (np.zeros(packing.size, phases.dtype) for _ in range(2))
        u[starts + row * counts[block] + column] = phases[kept]
        vh[starts + column * sizes[block] + row] = 1
        factors = (u, values[kept], vh)[: len(self.unsorted)]
        return [self.backend.asarray(x, self.array) for x in factors]


# %%
found = Sorting(np.array([1.0, -3, 2]), [3], is_svd=True)
u, s, vh = found.factors((2,))
print(u.reshape(3, 2), s, vh.reshape(2, 3), sep="\n")
assert np.array_equal(u.reshape(3, 2) * s @ vh.reshape(2, 3), np.diag([0, -3, 2]))

# %% [markdown]
# ## Full blocks
#
# Full storage is a [packing](04_packing.py) and a buffer. It has no kernels of
# its own, and hands every job to the [backend](07_protocol.py) of its array.
# First comes what it knows about itself.

# %% tags=["export"] module="tenet.blocks.storage"
"""The entries of a tensor: all of them, or only the diagonals."""


class Blocks:
    """Matrices with all their entries, end to end in `array`.

    A method whose result has other shapes is given the `packing` for them.
    """

    __slots__ = ("array", "packing")
    of_complex_map = False

    def __init__(self, packing: Packing, array: Array) -> None:
        """Take over the array, which nobody may write to again."""
        self.packing, self.array = packing, array

    @property
    def backend(self) -> Backend:
        """The backend that computes with these blocks."""
        backend = backend_of(self.array)
        if self.array.ndim != 1:
            raise ValueError("this is a batch of tensors; use it in jax.vmap")
        return backend

    @property
    def counts(self) -> list[int]:
        """How many numbers are stored for each block."""
        return [m * n for m, n in self.packing.shapes]

    def full(self) -> Blocks:
        """The same matrices, with all their entries."""
        return self

    def diagonal(self) -> Array:
        """The diagonals, end to end."""
        where = self.backend.asarray(self.packing.diagonal, self.array)
        return self.array[where]

    def with_array(self, array: Array) -> Blocks:
        """The same storage, with other numbers in it."""
        return Blocks(self.packing, array)

    def combined(self, other: Blocks, operation: Callable[..., Array]) -> Blocks:
        """The sum or difference, entry by entry."""
        _, a, b = promoted(self.full().array, other.full().array)
        return Blocks(self.packing, operation(a, b))

    def adjoint(self, packing: Packing) -> Blocks:
        """The conjugate transposes."""
        return Blocks(packing, self.backend.adjoint(self.array, self.packing))

    def moved(self, plan: Plan, packing: Packing) -> Blocks:
        """The matrices that a plan makes of these."""
        return Blocks(packing, self.backend.move(self.array, plan))

    def times(self, right: Blocks, packings: Sequence[Packing]) -> Blocks:
        """``self @ right``; `packings` has both of theirs and the result's."""
        return right.after_full(self, packings)

    def after_full(self, left: Blocks, packings: Sequence[Packing]) -> Blocks:
        """``left @ self``."""
        backend, a, b = _operands(left, self)
        return Blocks(packings[2], backend.matmul(a, b, packings))

    def after_diagonal(
        self, left: Blocks, packings: Sequence[Packing]
    ) -> Blocks:
        """``left @ self``, which scales the rows."""
        backend, values, flat = _operands(left, self)
        return self.with_array(backend.scale(flat, packings[1], values, 0))

    def svd(self) -> Factorization:
        """The SVD of each block."""
        return self.backend.svd(self.array, self.packing)

    def eigh(self) -> Factorization:
        """The eigendecomposition of each Hermitian block."""
        return self.backend.eigh(self.array, self.packing)

    def expm(self) -> Blocks:
        """The exponential of each block."""
        return self.with_array(self.backend.expm(self.array, self.packing))

    def power(self, exponent: float | None) -> Blocks:
        """A power of each block, or for None its logarithm."""
        flat = self.backend.power(self.array, self.packing, exponent)
        return self.with_array(flat)

    def blockwise(
        self,
        kernel: Kernel,
        on_diagonal: Kernel,
        packings: Sequence[Packing],
        *options: object,
    ) -> list[Blocks]:
        """The results of ``kernel(backend, matrix, *options)`` on each block.

        ``on_diagonal(values, *options)`` must do the same for a diagonal
        matrix: from its NumPy diagonal, to the diagonals of the results.
        """
        flats = self.backend.blockwise(
            kernel, (self.array,), (self.packing,), *options
        )
        return list(map(as_blocks, packings, flats))


def _operands(a: Blocks, b: Blocks) -> tuple[Backend, Array, Array]:
    """The two arrays, `promoted`; neither may be a batch."""
    if a.array.ndim + b.array.ndim > 2:
        raise ValueError("this is a batch of tensors; use it in jax.vmap")
    return promoted(a.array, b.array)


# %% [markdown]
# A product has two operands, and so four cases. `times` settles the kind of
# the left one, and then calls `after_full` or `after_diagonal`, which settles
# the right one.
#
# ## Diagonal blocks
#
# The diagonals are few, so we work on them with NumPy, whatever library they
# belong to. They always have values: under a [trace](07_protocol.py) the
# storage is full, because the *derivative* of a diagonal $S$ need not be
# diagonal.
#
# For the same reason, the real $S$ of a complex map needs complex numbers
# once it is traced. It carries a note of that, `of_complex_map`, which only
# [JAX](../7_jax/11_backend.py) ever reads.


# %% tags=["export"]
class Diagonal(Blocks):
    """Square, diagonal matrices; `array` holds only their diagonals."""

    __slots__ = ("of_complex_map",)

    def __init__(
        self, packing: Packing, array: Array, of_complex_map: bool = False
    ) -> None:
        """Take over the array, which must not be traced."""
        self.packing, self.array = packing, array
        self.of_complex_map = of_complex_map

    @property
    def counts(self) -> list[int]:
        """The order of each block."""
        return [n for n, _ in self.packing.shapes]

    @property
    def values(self) -> Matrix:
        """The diagonals, on NumPy."""
        return self.backend.to_host(self.array)

    def full(self) -> Blocks:
        """The matrices, with their zeros."""
        flat = self.backend.diagonal(self.array, self.packing)
        return Blocks(self.packing, flat)

    def diagonal(self) -> Array:
        """All that is stored."""
        return self.array

    def with_array(self, array: Array) -> Blocks:
        """Other diagonals, which may be traced."""
        return as_diagonal(self.packing, array, self.of_complex_map)

    def with_values(self, values: Matrix) -> Blocks:
        """Other diagonals, from NumPy."""
        return self.with_array(self.backend.asarray(values, self.array))

    def combined(self, other: Blocks, operation: Callable[..., Array]) -> Blocks:
        """Entry by entry; two diagonals give a diagonal."""
        if not isinstance(other, Diagonal):
            return super().combined(other, operation)
        _, a, b = promoted(self.array, other.array)
        note = self.of_complex_map or other.of_complex_map
        return as_diagonal(self.packing, operation(a, b), note)

    def adjoint(self, packing: Packing) -> Blocks:
        """The conjugates."""
        return self.with_values(self.values.conj())

    def moved(self, plan: Plan, packing: Packing) -> Blocks:
        """For a plan that puts whole blocks on the diagonals of `packing`."""
        links, sizes = plan.mixing, plan.source.dims[:, 0]
        link, index = ragged(sizes[links.sources])
        here = (sizes.cumsum() - sizes)[links.sources[link]] + index
        box = links.targets[link]
        there = plan.target.offsets[box] + index * plan.target.strides[box].sum(1)
        dtype = links.result_type(self.values.dtype)
        values = np.zeros(len(packing.diagonal), dtype)
        values[packing.diagonal.searchsorted(there)] = links.weights[link] * self.values[here]
        return Diagonal(packing, self.array, self.of_complex_map).with_values(values)

    def times(self, right: Blocks, packings: Sequence[Packing]) -> Blocks:
        """``self @ right``."""
        return right.after_diagonal(self, packings)

    def after_full(self, left: Blocks, packings: Sequence[Packing]) -> Blocks:
        """``left @ self``, which scales the columns."""
        backend, flat, values = _operands(left, self)
        return left.with_array(backend.scale(flat, packings[0], values, 1))

    def after_diagonal(
        self, left: Blocks, packings: Sequence[Packing]
    ) -> Blocks:
        """``left @ self``, entry by entry."""
        return left.combined(self, operator.mul)

    def svd(self) -> Factorization:
        """Sort by magnitude."""
        return Sorting(self.array, self.counts, is_svd=True)

    def eigh(self) -> Factorization:
        """Sort by value."""
        return Sorting(self.array, self.counts, is_svd=False)

    def expm(self) -> Blocks:
        """The exponential of each entry."""
        return self.with_values(np.exp(self.values))

    def power(self, exponent: float | None) -> Blocks:
        """The power or the logarithm of each entry."""
        return self.with_values(of_diagonals(self.values, self.counts, exponent))

    def blockwise(
        self,
        kernel: Kernel,
        on_diagonal: Kernel,
        packings: Sequence[Packing],
        *options: object,
    ) -> list[Blocks]:
        """The results of `on_diagonal`."""
        with np.errstate(all="ignore"):
            results = on_diagonal(self.values, *options)
        return list(map(self.with_values, results))


# %% [markdown]
# A kernel may return a diagonal result as just its diagonal. The length of the
# array tells which it did.


# %% tags=["export"]
def as_diagonal(
    packing: Packing, array: Array, of_complex_map: bool = False
) -> Blocks:
    """Diagonal matrices, from their diagonals or, if traced, from either."""
    backend = backend_of(array)
    if not backend.is_traced(array):
        return Diagonal(packing, array, of_complex_map)
    if array.size < packing.size:
        array = backend.diagonal(array, packing)
    return Blocks(packing, array)


def as_blocks(packing: Packing, array: Array) -> Blocks:
    """The storage for a buffer, or for the diagonals of one."""
    if array.size == packing.size:
        return Blocks(packing, array)
    return as_diagonal(packing, array)


def alike(a: Blocks, b: Blocks) -> tuple[Blocks, Blocks]:
    """Two storages of one kind, whose arrays match entry by entry."""
    return (a, b) if type(a) is type(b) else (a.full(), b.full())


# %% [markdown]
# Here is a diagonal of order 50,000. In full it would take 20 GB.

# %%
n = 50_000
packing = Packing([(n, n)])
s = Diagonal(packing, np.geomspace(1, 1e-6, n))
root = s.power(0.5)
square = root.times(root, [packing] * 3)
print(type(square).__name__, f"{square.array.nbytes:,} bytes")
assert np.allclose(square.array, s.array)

# %% [markdown]
# ## Exercises
#
# 1. Check that both kinds give the same exponential.

# %% tags=["hide-cell"]
small = Diagonal(Packing([(2, 2), (1, 1)]), np.array([1.0, -2, 3]))
assert np.allclose(small.expm().full().array, small.full().expm().array)

# %% [markdown]
# 2. `with_array` lets us apply a function to every stored number. For which
#    functions do the two kinds then agree?

# %% tags=["hide-cell"]
# For those that take zero to zero. The sine does, and the cosine does not.
for f, agrees in (np.sin, True), (np.cos, False):
    short, long = (x.with_array(f(x.array)) for x in (small, small.full()))
    assert np.array_equal(short.full().array, long.array) == agrees
