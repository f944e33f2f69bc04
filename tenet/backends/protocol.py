# Exported from notebooks/2_blocks/07_protocol.py
"""What the rest of tenet asks of an array library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from cmath import isfinite
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TypeAlias

import numpy as np

from tenet.blocks.packing import Array, DType, Indices, Matrix, Packing, spread
from tenet.blocks.plans import Plan

Ranks: TypeAlias = tuple[int, ...]  # how many values each block keeps
Kernel: TypeAlias = Callable[..., Sequence[Array]]


class Factorization(ABC):
    """The SVD or eigendecomposition of every block of a buffer.

    Attributes
    ----------
    residuals : list of float, or None
        For a sketch, the norm of what it misses of each block.
    """

    residuals: Sequence[float] | None = None

    @abstractmethod
    def values(self) -> list[Matrix]:
        """The singular values or eigenvalues of each block, on NumPy."""

    @abstractmethod
    def factors(self, ranks: Ranks | None) -> Sequence[Array]:
        """The buffers of ``u, s, vh``, or of ``v, w``.

        With `ranks`, only so many values of largest magnitude are kept, the
        largest first. Without, singular values descend and eigenvalues
        ascend. The middle factor is given by its diagonal, unless it is
        traced. Any of the buffers may be NumPy's.
        """

    def spectrum(self) -> Array:
        """The buffer of `s` or `w`, for a caller who wants no vectors."""
        return self.factors(None)[1]

    def basis_free_factors(self, rtol: float | None) -> Sequence[Array]:
        """All of ``u, s, vh``, for the polar factors or the pseudo-inverse.

        The latter has an `rtol`. Neither depends on the basis of the bond, so
        any order will do, and derivatives need not follow that basis.
        """
        return self.factors(None)

    def sketch(
        self,
        guess: Sequence[float],
        ranks_of: Callable[[Factorization], Ranks],
        rng: np.random.Generator,
    ) -> Factorization:
        """A cheaper SVD, good up to the ranks that `ranks_of` finds in it."""
        return self


class Backend(ABC):
    """An array library and its kernels; `flat` is a buffer, `a` a matrix.

    `LoopBackend` has all the kernels, and is the one to derive from.

    Attributes
    ----------
    name : str
        What `SymmetricTensor.to_backend` calls it.
    xp : module
        Its functions of the array API standard, with `linalg`.
    """

    name: str
    xp: ModuleType

    @abstractmethod
    def owns(self, array: object) -> bool:
        """Whether this is an array of the backend's library."""

    def asarray(self, array: Array, beside: Array = None) -> Array:
        """A NumPy array as the backend's own, on the device of `beside`."""
        device = beside.device if self.owns(beside) else None
        return self.xp.asarray(array, device=device)

    def to_host(self, array: Array) -> Matrix:
        """The array on NumPy."""
        return np.asarray(array)

    def astype(self, array: Array, dtype: DType) -> Array:
        """The array, converted to the type that NumPy calls `dtype`."""
        return self.xp.astype(array, getattr(self.xp, dtype.name), copy=False)

    def split(self, flat: Array, packing: Packing) -> list[Array]:
        """The matrices in a buffer."""
        return [self.xp.reshape(flat[x], shape) for x, shape in packing.parts]

    def take(self, flat: Array, indices: Indices) -> Array:
        """The entries at these positions, in a new array."""
        return flat[self.asarray(indices, flat)]

    def is_traced(self, array: Array) -> bool:
        """Whether the array's values cannot be read."""
        return False

    def may_be_infinite(self, flat: Array) -> bool:
        """Whether NaN, Inf or a huge norm is seen; False under a trace."""
        return not (self.is_traced(flat) or isfinite(self.dot(flat, flat)))

    def stop_gradient(self, array: Array) -> Array:
        """The same values, with no derivative."""
        return array

    # Kernels that every backend must have.

    @abstractmethod
    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Array, ...],
        packings: tuple[Packing, ...],
        *options: object,
    ) -> Sequence[Array]:
        """The buffers of ``kernel(backend, *matrices, *options)``."""

    @abstractmethod
    def qr_of(self, a: Array, complete: bool = False) -> Sequence[Array]:
        """``a = q @ r``; with `complete`, `q` gains columns until square."""

    @abstractmethod
    def svd(self, flat: Array, packing: Packing) -> Factorization:
        """The compact ``u @ diag(s) @ vh`` of each block."""

    @abstractmethod
    def eigh(self, flat: Array, packing: Packing) -> Factorization:
        """The ``v @ diag(w) @ v†`` of each Hermitian block."""

    @abstractmethod
    def expm(self, flat: Array, packing: Packing) -> Array:
        """The exponential of each block."""

    @abstractmethod
    def power(
        self, flat: Array, packing: Packing, exponent: float | None
    ) -> Array:
        """Principal powers, or logarithms for None; NaN if there are none."""

    @abstractmethod
    def matmul(self, a: Array, b: Array, packings: Sequence[Packing]) -> Array:
        """Products of two buffers; `packings` has theirs and the result's."""

    @abstractmethod
    def adjoint(self, flat: Array, packing: Packing) -> Array:
        """The conjugate transpose of each block."""

    @abstractmethod
    def move(self, flat: Array, plan: Plan) -> Array:
        """The buffer that a plan makes of this one."""

    @abstractmethod
    def dot(self, a: Array, b: Array) -> Array:
        """The inner product of two buffers, conjugating the first."""

    @abstractmethod
    def norm(self, flat: Array) -> Array:
        """The 2-norm, without overflow or underflow."""

    # Kernels that will do for most libraries as they are.

    def eigvals(self, a: Array) -> Array:
        """The eigenvalues of any matrix, in the order of ``linalg.eig``."""
        # LAPACK finds them in another order if no vectors are wanted.
        return self.xp.linalg.eig(a)[0]

    def hermitian_part(self, flat: Array, packing: Packing) -> Sequence[Array]:
        """``(a + a†) / 2`` of each block, and the norm of all the rest."""
        half = 0.5 * flat
        mirror = self.adjoint(half, packing)
        return half + mirror, self.norm(half - mirror)

    def diagonal(self, values: Array, packing: Packing) -> Array:
        """The buffer that has these values on its diagonals."""
        host = self.to_host(values)
        flat = np.zeros(packing.size, host.dtype)
        flat[packing.diagonal] = host
        return self.asarray(flat, values)

    def scale(
        self, flat: Array, packing: Packing, values: Array, axis: int
    ) -> Array:
        """Multiply each row (axis 0) or column (1) by one of the `values`."""
        factors = spread(self.to_host(values), packing, axis)
        return flat * self.asarray(factors, flat)

    def traced_funm(
        self,
        flat: Array,
        hermitian: Array,
        packing: Packing,
        f: Callable[[Array], Array],
    ) -> Array:
        """f of the spectrum of `flat` if diagonal, or else of `hermitian`."""
        raise NotImplementedError(f"{self.name} has no funm under a trace")
