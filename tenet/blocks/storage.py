# Exported from notebooks/2_blocks/09_storage.py
"""The entries of a tensor: all of them, or only the diagonals."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.backends.protocol import Backend, Factorization, Kernel
from tenet.backends.registry import backend_of, dtype_of, promoted
from tenet.blocks.packing import Array, Matrix, Packing, ragged
from tenet.blocks.plans import Plan
from tenet.blocks.sorting import Sorting
from tenet.dense.magnitude import vector_norm
from tenet.dense.powers import of_diagonals

Operation: TypeAlias = Callable[[Array, Array], Array]
_BATCH = "this is a batch of tensors; use it in jax.vmap"


class Product(NamedTuple):
    """The layout of ``a @ b``.

    `common` has the packings of a, b and the `result`, with empty matrices
    added so that all three have the same sectors.
    """

    result: Packing
    common: tuple[Packing, ...]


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
            raise ValueError(_BATCH)
        return backend

    @property
    def counts(self) -> list[int]:
        """How many numbers are stored for each block."""
        return [m * n for m, n in self.packing.shapes]

    def full(self) -> Blocks:
        """The same matrices, with all their entries."""
        return self

    def read_only(self) -> Array:
        """All the entries, in an array that is safe to hand to a user."""
        array = self.full().array
        if isinstance(array, np.ndarray):
            array.setflags(write=False)
        return array

    def diagonal(self) -> Array:
        """The diagonals, end to end."""
        return self.backend.take(self.array, self.packing.diagonal)

    # Results go through these, so that a diagonal can stay a diagonal.

    def beside(self, array: Array) -> Array:
        """An array that may be NumPy's, on this backend and device."""
        if type(array) is type(self.array):
            return array
        return self.backend.asarray(array, self.array)

    def with_array(self, array: Array) -> Blocks:
        """The same storage, with other numbers in it."""
        return Blocks(self.packing, array)

    def entrywise(self, f: Callable[[Array], Array]) -> Blocks:
        """`f` of the stored numbers; it must take zero to zero."""
        return self.with_array(f(self.array))

    def store_vectors(self, packing: Packing, array: Array) -> Blocks:
        """The storage for vectors from a `Factorization` of these blocks."""
        return Blocks(packing, self.beside(array))

    def store_values(self, packing: Packing, values: Array) -> Blocks:
        """The storage for values from a `Factorization` of these blocks."""
        is_complex = self.of_complex_map or dtype_of(self.array).kind == "c"
        return as_diagonal(packing, self.beside(values), is_complex)

    # Arithmetic.

    def norm(self) -> Array:
        """The root of the sum of all squares."""
        return self.backend.norm(self.array)

    def dot(self, other: Blocks) -> Array:
        """The sum of all products, with these entries conjugated."""
        backend, a, b = _operands(*alike(self, other))
        return backend.dot(a, b)

    def combined(self, other: Blocks, operation: Operation) -> Blocks:
        """The sum or difference, entry by entry."""
        _, a, b = promoted(self.full().array, other.full().array)
        return Blocks(self.packing, operation(a, b))

    def adjoint(self, packing: Packing) -> Blocks:
        """The conjugate transposes."""
        return Blocks(packing, self.backend.adjoint(self.array, self.packing))

    def hermitian_part(self) -> tuple[Blocks, Array]:
        """``(a + a†) / 2`` of each block, and the norm of all the rest."""
        part, rest = self.backend.hermitian_part(self.array, self.packing)
        return self.with_array(part), rest

    def moved(self, plan: Plan, packing: Packing) -> Blocks:
        """The matrices that a plan makes of these."""
        return Blocks(packing, self.backend.move(self.array, plan))

    def times(self, right: Blocks, layout: Product) -> Blocks:
        """``self @ right``."""
        return right.after_full(self, layout)

    def after_full(self, left: Blocks, layout: Product) -> Blocks:
        """``left @ self``."""
        backend, a, b = _operands(left, self)
        return Blocks(layout.result, backend.matmul(a, b, layout.common))

    def after_diagonal(self, left: Blocks, layout: Product) -> Blocks:
        """``left @ self``, which scales the rows."""
        backend, values, flat = _operands(left, self)
        return self.with_array(
            backend.scale(flat, layout.common[1], values, 0)
        )

    # Factorizations, and functions of a matrix.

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
        result_packings: Sequence[Packing],
        *options: object,
    ) -> list[Blocks]:
        """The results of ``kernel(backend, matrix, *options)`` on each block.

        `result_packings` has the shapes of each result. A kernel may return a
        vector, which stands for the matrix with that diagonal.
        ``on_diagonal(values, *options)`` must do the same for a diagonal
        matrix: from its NumPy diagonal, to the diagonals of the results.
        """
        flats = self.backend.blockwise(
            kernel, (self.array,), (self.packing,), *options
        )
        return list(map(as_blocks, result_packings, flats))


def _operands(a: Blocks, b: Blocks) -> tuple[Backend, Array, Array]:
    """The two arrays, `promoted`; neither may be a batch."""
    if a.array.ndim + b.array.ndim > 2:
        raise ValueError(_BATCH)
    return promoted(a.array, b.array)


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
        return self.with_array(self.beside(values))

    def entrywise(self, f: Callable[[Array], Array]) -> Blocks:
        """On NumPy, where no trace can hide the result."""
        return self.with_values(f(self.values))

    def store_vectors(self, packing: Packing, array: Array) -> Blocks:
        """Diagonal vectors, unless `Sorting` had to move or drop some."""
        if packing == self.packing and array.size == self.array.size:
            return self.with_values(array)
        return super().store_vectors(packing, array)

    # Arithmetic. A product with a full matrix only scales it.

    def combined(self, other: Blocks, operation: Operation) -> Blocks:
        """Entry by entry; two diagonals give a diagonal."""
        if not isinstance(other, Diagonal):
            return super().combined(other, operation)
        _, array, _ = promoted(self.array, other.array)
        note = self.of_complex_map or other.of_complex_map
        values = operation(self.values, other.values)
        return Diagonal(self.packing, array, note).with_values(values)

    def adjoint(self, packing: Packing) -> Blocks:
        """The conjugates."""
        return self.with_values(self.values.conj())

    def hermitian_part(self) -> tuple[Blocks, Array]:
        """The real parts, and the norm of the imaginary ones."""
        real = self.values.real.astype(self.values.dtype)
        return self.with_values(real), vector_norm(self.values - real)

    def moved(self, plan: Plan, packing: Packing) -> Blocks:
        """For a plan that puts whole blocks on the diagonals of `packing`."""
        links, sizes, target = plan.mixing, plan.source.dims[:, 0], plan.target
        link, index = ragged(sizes[links.sources])
        here = (sizes.cumsum() - sizes)[links.sources[link]] + index
        box = links.targets[link]
        in_buffer = target.offsets[box] + index * target.strides[box].sum(1)
        there = packing.diagonal.searchsorted(in_buffer)
        dtype = links.result_type(self.values.dtype)
        values = np.zeros(len(packing.diagonal), dtype)
        values[there] = links.weights[link] * self.values[here]
        return Diagonal(packing, self.beside(values), self.of_complex_map)

    def times(self, right: Blocks, layout: Product) -> Blocks:
        """``self @ right``."""
        return right.after_diagonal(self, layout)

    def after_full(self, left: Blocks, layout: Product) -> Blocks:
        """``left @ self``, which scales the columns."""
        backend, flat, values = _operands(left, self)
        return left.with_array(
            backend.scale(flat, layout.common[0], values, 1)
        )

    def after_diagonal(self, left: Blocks, layout: Product) -> Blocks:
        """``left @ self``, entry by entry."""
        return left.combined(self, operator.mul)

    # A function of a diagonal matrix acts on each entry alone.

    def svd(self) -> Factorization:
        """Sort by magnitude."""
        return Sorting(self.values, self.counts, svd=True)

    def eigh(self) -> Factorization:
        """Sort by value."""
        return Sorting(self.values, self.counts, svd=False)

    def expm(self) -> Blocks:
        """The exponential of each entry."""
        return self.with_values(np.exp(self.values))

    def power(self, exponent: float | None) -> Blocks:
        """The power or the logarithm of each entry."""
        return self.with_values(
            of_diagonals(self.values, self.counts, exponent)
        )

    def blockwise(
        self,
        kernel: Kernel,
        on_diagonal: Kernel,
        result_packings: Sequence[Packing],
        *options: object,
    ) -> list[Blocks]:
        """The results of `on_diagonal`."""
        with np.errstate(all="ignore"):
            results = on_diagonal(self.values, *options)
        return list(map(self.with_values, results))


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


def as_blocks(
    packing: Packing, array: Array, of_complex_map: bool = False
) -> Blocks:
    """The storage for a buffer, or for the diagonals of one."""
    size = array.shape[-1]
    if size == packing.size and not of_complex_map:
        return Blocks(packing, array)
    if size != len(packing.diagonal):
        raise ValueError(f"{size} entries do not fit {packing.shapes}")
    return as_diagonal(packing, array, of_complex_map)


def alike(a: Blocks, b: Blocks) -> tuple[Blocks, Blocks]:
    """Two storages of one kind, whose arrays match entry by entry."""
    return (a, b) if type(a) is type(b) else (a.full(), b.full())
