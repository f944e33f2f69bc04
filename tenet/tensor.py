# Exported from notebooks/4_tensors/04_tensor.py
"""A structure and its data."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Iterable, Mapping
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import tenet
from tenet.arguments import as_dtype
from tenet.backends.protocol import backend_of, get_backend
from tenet.blocks.packing import Array
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import Leg
from tenet.symmetry.protocol import Symmetry

freeze: Any = np.ndarray.setflags  # `write` by position is thrice as quick


class SymmetricTensor:
    """An immutable, block-sparse tensor that commutes with a symmetry.

    Make one with `random`, `zeros`, `from_dense`, `from_blocks` or
    `tenet.from_matrices`. ``+``, ``-``, scalar ``*`` and ``/`` work as for
    arrays, and ``a @ b`` composes maps.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> t.shape, t.data.size
    ((3, 3), 5)
    """

    __slots__ = ("_data", "_diagonal", "_from_complex", "structure")
    __array_ufunc__ = None  # so that NumPy scalars defer to __rmul__
    structure: Structure
    _data: Array
    _diagonal: Array
    _from_complex: bool  # under a JAX trace it would have been complex

    def __init__(
        self, legs: Structure | Iterable[Leg], data: ArrayLike
    ) -> None:
        self.structure = as_structure(legs)
        self._diagonal, self._from_complex = None, False
        self._data = as_array(data).copy()
        if self._data.shape != (self.structure.packing.size,):
            raise ValueError(
                f"these legs store a vector of {self.structure.packing.size} "
                f"entries, not an array of shape {self._data.shape}; for a "
                "dense array use SymmetricTensor.from_dense"
            )

    @classmethod
    def zeros(
        cls, legs: Structure | Iterable[Leg], dtype: DTypeLike = float
    ) -> SymmetricTensor:
        """The zero tensor on the given legs."""
        structure = as_structure(legs)
        return wrap(
            structure, np.zeros(structure.packing.size, as_dtype(dtype))
        )

    @classmethod
    def random(
        cls,
        legs: Structure | Iterable[Leg],
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = float,
    ) -> SymmetricTensor:
        """A tensor whose real (and imaginary) parts are standard normal."""
        structure, kind = as_structure(legs), as_dtype(dtype)
        size = structure.packing.size * (2 if kind.kind == "c" else 1)
        parts = np.random.default_rng(seed).standard_normal(size)
        return wrap(
            structure, parts.astype(kind.char.lower(), copy=False).view(kind)
        )

    @classmethod
    def from_dense(
        cls, array: ArrayLike, legs: Iterable[Leg], rtol: float | None = None
    ) -> SymmetricTensor:
        """See `tenet.from_dense`."""
        return tenet.from_dense(array, legs, rtol)

    @classmethod
    def from_blocks(
        cls, legs: Structure | Iterable[Leg], blocks: Mapping[Any, ArrayLike]
    ) -> SymmetricTensor:
        """See `tenet.from_blocks`."""
        return tenet.from_blocks(legs, blocks)

    @property
    def data(self) -> Array:
        """The coupled-sector matrices, end to end; read-only."""
        data = self._data
        if data is None:
            expand = get_backend("numpy").diagonal
            self._data = data = expand(self._diagonal, self.structure.packing)
        if type(data) is np.ndarray:
            freeze(data, False)
        return data

    @property
    def legs(self) -> tuple[Leg, ...]:
        """One leg per axis."""
        return self.structure.legs

    @property
    def codomain(self) -> tuple[Leg, ...]:
        """The ``OUT`` legs, in order."""
        return self.structure.codomain

    @property
    def domain(self) -> tuple[Leg, ...]:
        """The ``IN`` legs, in order."""
        return self.structure.domain

    @property
    def provider(self) -> Symmetry:
        """The symmetry."""
        return self.structure.provider

    @property
    def ndim(self) -> int:
        """The number of legs."""
        return len(self.structure.legs)

    @property
    def shape(self) -> tuple[Any, ...]:
        """The dense dimension of each leg."""
        return tuple(leg.space.dim for leg in self.structure.legs)

    @property
    def dtype(self) -> np.dtype[Any]:
        """float32, float64, complex64 or complex128."""
        dtype: np.dtype[Any] = stored(self).dtype
        return dtype

    @property
    def backend(self) -> str:
        """The array library: "numpy" or "jax"."""
        return backend_of(stored(self)).name

    def astype(self, dtype: DTypeLike) -> SymmetricTensor:
        """The same tensor in another precision, or made complex.

        Raises if that drops an imaginary part, overflows, or leaves nothing.
        """
        return with_stored(self, convert(stored(self), as_dtype(dtype)))

    def to_backend(self, name: str) -> SymmetricTensor:
        """The same tensor on "numpy" or "jax".

        JAX holds doubles only if ``jax_enable_x64`` is set, and otherwise
        rounds them to single precision.
        """
        if get_backend(name).name == self.backend:
            return self
        if name == "numpy":
            data = np.ascontiguousarray(self.data)
            return derived(self.structure, data, self)
        enable_jax()
        xp = get_backend(name).xp
        data = convert(self.data, xp.result_type(self.data))
        return derived(self.structure, xp.asarray(data), self)

    def to_dense(self) -> Array:
        """See `tenet.to_dense`."""
        return tenet.to_dense(self)

    def transpose(self, *axes: Any) -> SymmetricTensor:
        """See `tenet.transpose`."""
        return tenet.transpose(
            self, axes[0] if len(axes) == 1 else axes or None
        )

    def as_map(self) -> tenet.linalg.MapView:
        """The functions of `tenet.linalg` as methods."""
        return tenet.linalg.MapView(self)

    def __matmul__(self, other: SymmetricTensor) -> SymmetricTensor:
        return tenet.compose(self, other)

    def __add__(self, other: SymmetricTensor) -> SymmetricTensor:
        return tenet.ops.arithmetic.add(self, other)

    def __sub__(self, other: SymmetricTensor) -> SymmetricTensor:
        return tenet.ops.arithmetic.subtract(self, other)

    def __mul__(self, factor: Any) -> SymmetricTensor:
        return tenet.ops.arithmetic.multiply(self, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Any) -> SymmetricTensor:
        return tenet.ops.arithmetic.divide(self, divisor)

    def __neg__(self) -> SymmetricTensor:
        return with_stored(self, -stored(self))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, SymmetricTensor)
            and self.structure == other.structure
            and np.array_equal(self.data, other.data)
        )

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("call to_dense() to get a tensor as an array")

    def __reduce__(self) -> tuple[Any, ...]:
        return SymmetricTensor, (self.structure, self.data)

    def __repr__(self) -> str:
        legs = "".join(f"\n  {leg!r}," for leg in self.legs)
        contents = ", ".join(tenet.display.contents(self))
        return f"SymmetricTensor({contents},{legs}\n)"

    def _repr_html_(self) -> str:
        return tenet.display.tensor_html(self)


def wrap(structure: Structure, data: Array) -> SymmetricTensor:
    """A tensor that takes over `data`, unchecked."""
    t = object.__new__(SymmetricTensor)
    t.structure, t._data = structure, data
    t._diagonal, t._from_complex = None, False
    return t


def wrap_diagonal(structure: Structure, values: Array) -> SymmetricTensor:
    """A diagonal tensor, from its values or (on JAX) its whole matrices."""
    t = wrap(structure, values)
    if type(values) is np.ndarray:
        t._data, t._diagonal = None, values
    elif values.size != structure.packing.size:
        t._data = backend_of(values).diagonal(values, structure.packing)
    return t


def wrap_spectrum(
    structure: Structure, values: Array, factorized: Array
) -> SymmetricTensor:
    """The S or W of a buffer: real, unless a JAX trace needs it complex."""
    if factorized.dtype.kind != "c":
        return wrap_diagonal(structure, values)
    if not backend_of(values).is_traced(values):
        values = values.real
    t = wrap_diagonal(structure, values)
    t._from_complex = True
    return t


def descending_from(
    result: SymmetricTensor, *sources: SymmetricTensor
) -> SymmetricTensor:
    """A fresh `result`, which a trace makes complex if it does a source."""
    for source in sources:
        result._from_complex |= source._from_complex
    return result


def derived(
    structure: Structure, data: Array, *sources: SymmetricTensor
) -> SymmetricTensor:
    """`wrap`, for data that were computed from other tensors."""
    return descending_from(wrap(structure, data), *sources)


def stored(t: SymmetricTensor) -> Array:
    """The diagonal if only that is held, and otherwise the whole buffer."""
    return t._data if t._diagonal is None else t._diagonal


def with_stored(t: SymmetricTensor, values: Array) -> SymmetricTensor:
    """`t` with other values in place of its `stored` ones."""
    make = wrap if t._diagonal is None else wrap_diagonal
    return descending_from(make(t.structure, values), t)


@functools.cache
def enable_jax() -> None:
    """Let tensors pass through ``jax.jit``, ``vmap`` and ``grad``.

    ``t.to_backend("jax")`` does this too. No setting of JAX is changed.
    """
    get_backend("jax")  # an import inside a trace would void JAX's cache
    importlib.import_module("tenet.pytree").register()


def check_tensor(*tensors: Any) -> None:
    for t in tensors:
        if not isinstance(t, SymmetricTensor):
            raise TypeError(
                f"expected a SymmetricTensor, not {type(t).__name__}; "
                "SymmetricTensor.from_dense makes one from an array"
            )


def as_array(values: Any) -> Array:
    """A NumPy or JAX array of a LAPACK type, which may be `values` itself."""
    if type(values).__module__.startswith("jax"):
        enable_jax()
        return values.astype(
            values.dtype if values.dtype.char in "fdFD" else float
        )
    if np.ma.is_masked(values):
        raise ValueError("some entries are masked; fill them in first")
    array = np.asarray(values)
    return array.astype(as_dtype(array.dtype), copy=False)


def convert(values: Array, dtype: np.dtype[Any]) -> Array:
    """Change the type of a buffer, losing no more than rounding."""
    backend = backend_of(values)
    xp, concrete = backend.xp, not backend.is_traced(values)
    if values.dtype.kind == "c" and dtype.kind != "c":
        if not concrete or np.asarray(values).imag.any():
            raise TypeError(f"{dtype} would drop the imaginary part")
        values = values.real
    with np.errstate(over="ignore"):
        result = values.astype(dtype)
    if backend.is_traced(result):  # inside jit, even if `values` is concrete
        return result
    if (xp.isinf(result) & xp.isfinite(values)).any():
        raise ValueError(f"an entry is too large for {dtype}")
    if values.any() and not result.any():
        raise ValueError(f"every entry is too small for {dtype}")
    return result
