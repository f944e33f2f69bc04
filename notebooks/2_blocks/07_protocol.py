# %% [markdown]
# # What a backend must do
#
# Every decomposition of a tensor is written once in this book, and runs on
# NumPy, on JAX, or on an array library of your own. The libraries differ only
# in a short list of operations on buffers. We call one implementation of that
# list a **backend**, and the list itself the **protocol**.
#
# ```text
#      tensors, leg moves, truncation      know no library
#    ─────────────── protocol ───────────────
#      reference   │   NumPy   │   JAX     know no symmetry
# ```
#
# This chapter only writes the list down. The [next](08_reference.py) fills it
# in, as plainly as can be.
#
# ## Values first, vectors later
#
# To truncate, we must see the singular values of *all* the blocks before we
# know how many vectors to keep of *one*. So a backend does not return the
# factors of an SVD. It returns an object that can be asked two questions.

# %% tags=["export", "hide-input"] module="tenet.backends.protocol"
"""What the rest of tenet asks of an array library."""

from __future__ import annotations

import contextlib
import importlib
import sys
from abc import ABC, abstractmethod
from cmath import isfinite
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from types import ModuleType
from typing import TypeAlias

import numpy as np

from tenet.arguments import as_choice, as_dtype
from tenet.blocks.packing import Array, DType, Indices, Matrix, Packing, spread
from tenet.blocks.plans import Plan

# %% tags=["export"]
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


# %% [markdown]
# The last three methods are chances to save work. A backend that does not take
# them is slower, but no less right.
#
# ## Arrays
#
# Simple arithmetic needs no list of ours, for the libraries have agreed on
# one: the [array API standard](https://data-apis.org/array-api/). A backend
# offers those functions as its `xp`. Beyond that we must know which arrays are
# its own, and how to get them to and from the *host*, which is NumPy in the
# computer's main memory.
#
# Two of the methods are for [JAX](../7_jax/11_backend.py). It compiles and
# differentiates a function by *tracing* it, with stand-ins for arrays that
# have a shape but no values.
#
# ## Kernels
#
# The central method is `blockwise`. It takes a function of plain matrices, a
# *kernel*, and applies it to every block of a buffer. Most decompositions need
# nothing else. The others have methods of their own, because a backend can do
# better on all the blocks together, or needs a special rule for a derivative.


# %% tags=["export"]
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


# %% [markdown]
# ## Which backend?
#
# A tensor does not record its backend. Its array tells, for we ask each
# backend in a *registry* whether the array is its own. JAX takes a second to
# import, so the built-in backends join the registry only when first needed.

# %% tags=["export"] module="tenet.backends.registry"
"""Find the backend for an array, or by its name."""

# For each built-in backend, the modules whose `register` puts it in place.
ON_DEMAND = {
    "numpy": ["tenet.backends.numpy.backend"],
    "jax": ["tenet.backends.jax.backend"],
}
DOUBLE = np.dtype(float)
_registered: dict[str, Backend] = {}
_active: ContextVar[Mapping[str, Backend]] = ContextVar("backends")


def register(backend: Backend) -> None:
    """Let tensors hold the arrays that a backend owns."""
    if not isinstance(backend, Backend):
        raise TypeError(f"expected an instance of Backend, not {backend!r}")
    _registered[backend.name] = backend


def get_backend(name: str) -> Backend:
    """The backend of that name."""
    if name not in _registered:
        as_choice(name, "the backend", ON_DEMAND | _registered)
        for module in ON_DEMAND[name]:
            importlib.import_module(module).register()
    return _active.get(_registered)[name]


def enable_jax() -> None:
    """Let tensors pass through ``jax.jit``, ``vmap`` and ``grad``.

    ``t.to_backend("jax")`` does this too. No setting of JAX is changed.
    """
    get_backend("jax")


def enable_imported() -> None:
    """Put in place the backends whose libraries the program has imported."""
    for name in ON_DEMAND.keys() & sys.modules.keys():
        get_backend(name)


@contextlib.contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Let a backend stand in for the one of its name, in this thread."""
    token = _active.set(ChainMap({backend.name: backend}, _registered))
    try:
        yield
    finally:
        _active.reset(token)


# %% [markdown]
# NumPy arrays can join those of any other library, as they do in `jax_array +
# numpy_array`. Two other libraries do not mix.


# %% tags=["export"]
def owner_of(array: object) -> Backend | None:
    """The backend that owns an array, if there is one."""
    for backend in list(_active.get(_registered).values()):
        if backend.owns(array):
            return backend
    for name in ON_DEMAND:
        is_relative = type(array).__module__.startswith(name)
        if is_relative and get_backend(name).owns(array):
            return get_backend(name)
    return None


def backend_of(array: Array) -> Backend:
    """The backend that computes with an array."""
    if isinstance(array, np.ndarray):
        return _active.get(_registered)["numpy"]
    if (owner := owner_of(array)) is None:
        raise TypeError(
            f"no backend owns an array of type {type(array).__name__}; "
            "convert it, or see tenet.backends.register"
        )
    return owner


def common_backend(*arrays: Array) -> Backend:
    """The backend that computes with all of these arrays."""
    found = host = _active.get(_registered)["numpy"]
    for array in arrays:
        if isinstance(array, np.ndarray) or found.owns(array):
            continue
        other = backend_of(array)
        if found is not host:
            raise TypeError(
                f"cannot mix {found.name} with {other.name}; use to_backend"
            )
        found = other
    return found


# %% [markdown]
# The last three functions settle what type of numbers an array holds.


# %% tags=["export"]
def dtype_of(array: Array) -> DType:
    """An array's type as NumPy names it; float64 if LAPACK has none such."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    for name in "float32", "complex64", "complex128":
        if array.dtype == getattr(backend_of(array).xp, name):
            return np.dtype(name)
    return DOUBLE


def as_array(values: object) -> Array:
    """An array of a LAPACK type, which may be `values` itself.

    Lists, and all else that no backend owns, are read by NumPy.
    """
    if isinstance(values, np.ndarray) or not (backend := owner_of(values)):
        if np.ma.is_masked(values):
            raise ValueError("some entries are masked; fill them in first")
        array = np.asarray(values)
        return np.asarray(array, as_dtype(array.dtype), order="C")
    dtype = dtype_of(values)
    return backend.astype(values, dtype if dtype.char in "fdFD" else DOUBLE)


def promoted(a: Array, b: Array) -> tuple[Backend, Array, Array]:
    """Two arrays on one backend, in one type, and that backend."""
    backend = common_backend(a, b)
    if type(a) is not type(b):
        a, b = backend.asarray(a, b), backend.asarray(b, a)
    if a.dtype != b.dtype:
        dtype = np.promote_types(dtype_of(a), dtype_of(b))
        a, b = backend.astype(a, dtype), backend.astype(b, dtype)
    return backend, a, b


# %% [markdown]
# An array that nobody owns is an error, and not a guess.

# %%
from tenet.backends import registry

print(registry.backend_of(np.ones(3)).name)
with np.testing.assert_raises_regex(TypeError, "no backend owns .* list"):
    registry.backend_of([1.0, 2.0])
