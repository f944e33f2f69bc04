# Exported from notebooks/4_tensors/04_tensor.py
"""A structure and its data."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NoReturn, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import tenet
from tenet.arguments import as_dtype
from tenet.backends.registry import as_array, backend_of, dtype_of, get_backend
from tenet.blocks.packing import Array, DType, Matrix
from tenet.blocks.storage import Blocks, alike, as_blocks
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import Leg
from tenet.symmetry.protocol import Symmetry

Legs: TypeAlias = Structure | Iterable[Leg]
Scalar: TypeAlias = Any  # a number, or a backend's array without axes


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

    __slots__ = ("blocks", "structure")
    __array_ufunc__ = None  # so that NumPy scalars defer to __rmul__

    def __init__(self, legs: Legs, data: ArrayLike) -> None:
        """A tensor with a copy of `data`, as the property gives them."""
        self.structure, array = as_structure(legs), as_array(data)
        packing, xp = self.structure.packing, backend_of(array).xp
        if array.shape != (packing.size,):
            raise ValueError(
                f"these legs store a vector of {packing.size} entries, not an "
                f"array of shape {array.shape}; for a dense array use "
                "SymmetricTensor.from_dense"
            )
        self.blocks = Blocks(packing, xp.asarray(array, copy=True))

    @classmethod
    def zeros(cls, legs: Legs, dtype: DTypeLike = float) -> SymmetricTensor:
        """The zero tensor on the given legs."""
        structure = as_structure(legs)
        zeros = np.zeros(structure.packing.size, as_dtype(dtype))
        return wrap(structure, Blocks(structure.packing, zeros))

    @classmethod
    def random(
        cls,
        legs: Legs,
        seed: int | np.random.Generator | None = None,
        dtype: DTypeLike = float,
    ) -> SymmetricTensor:
        """A tensor whose real (and imaginary) parts are standard normal."""
        structure, kind = as_structure(legs), as_dtype(dtype)
        size = structure.packing.size * (2 if kind.kind == "c" else 1)
        parts = np.random.default_rng(seed).standard_normal(size)
        entries = parts.astype(kind.char.lower(), copy=False).view(kind)
        return wrap(structure, Blocks(structure.packing, entries))

    @classmethod
    def from_dense(
        cls, array: ArrayLike, legs: Iterable[Leg], rtol: float | None = None
    ) -> SymmetricTensor:
        """See `tenet.from_dense`."""
        return tenet.from_dense(array, legs, rtol)

    @classmethod
    def from_blocks(
        cls, legs: Legs, blocks: Mapping[Any, ArrayLike]
    ) -> SymmetricTensor:
        """See `tenet.from_blocks`."""
        return tenet.from_blocks(legs, blocks)

    @property
    def data(self) -> Array:
        """The coupled-sector matrices, end to end; read-only."""
        return self.blocks.read_only()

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
    def dtype(self) -> DType:
        """float32, float64, complex64 or complex128."""
        return dtype_of(self.blocks.array)

    @property
    def backend(self) -> str:
        """The name of the array library, such as "numpy" or "jax"."""
        return backend_of(self.blocks.array).name

    def astype(self, dtype: DTypeLike) -> SymmetricTensor:
        """The same tensor in another precision, or made complex.

        Raises if that drops an imaginary part, overflows, or leaves nothing.
        """
        array, dtype = self.blocks.array, as_dtype(dtype)
        backend = backend_of(array)
        if self.dtype.kind == "c" and dtype.kind != "c":
            if backend.is_traced(array) or backend.to_host(array).imag.any():
                raise TypeError(f"{dtype} would drop the imaginary part")
            array = backend.xp.asarray(backend.xp.real(array), copy=True)
        with np.errstate(over="ignore"):
            return _converted(self, backend.astype(array, dtype))

    def to_backend(self, name: str) -> SymmetricTensor:
        """The same tensor on "numpy", "jax", or a backend of your own.

        JAX holds doubles only if ``jax_enable_x64`` is set, and otherwise
        rounds them to single precision.
        """
        source, target = backend_of(self.blocks.array), get_backend(name)
        if source is target:
            return self
        host = np.ascontiguousarray(source.to_host(self.blocks.array))
        with np.errstate(over="ignore"):
            return _converted(self, target.asarray(host))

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
        """See `tenet.compose`."""
        return tenet.compose(self, other)

    def __add__(self, other: SymmetricTensor) -> SymmetricTensor:
        """The sum of two tensors with the same legs."""
        return tenet.ops.arithmetic.add(self, other)

    def __sub__(self, other: SymmetricTensor) -> SymmetricTensor:
        """The difference of two tensors with the same legs."""
        return tenet.ops.arithmetic.subtract(self, other)

    def __mul__(self, factor: Scalar) -> SymmetricTensor:
        """A multiple."""
        return tenet.ops.arithmetic.multiply(self, factor)

    __rmul__ = __mul__

    def __truediv__(self, divisor: Scalar) -> SymmetricTensor:
        """A fraction."""
        return tenet.ops.arithmetic.divide(self, divisor)

    def __neg__(self) -> SymmetricTensor:
        """The negative."""
        return wrap(self.structure, self.blocks.entrywise(lambda x: -x))

    def __eq__(self, other: object) -> bool:
        """Whether the legs and all the entries are the same."""
        if (
            isinstance(other, SymmetricTensor)
            and self.structure == other.structure
        ):
            mine, theirs = host_entries(self, other)
            return np.array_equal(mine, theirs)
        return False

    def __array__(self, *_: object, **__: object) -> NoReturn:
        """Keep NumPy from making an array with one tensor in it."""
        raise TypeError("call to_dense() to get a tensor as an array")

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the legs and the stored numbers."""
        blocks = self.blocks
        return unpickle, (self.structure, blocks.array, blocks.of_complex_map)

    def __repr__(self) -> str:
        """The contents, and one leg on each line."""
        legs = "".join(f"\n  {leg!r}," for leg in self.legs)
        contents = ", ".join(tenet.display.contents(self))
        return f"SymmetricTensor({contents},{legs}\n)"

    def _repr_html_(self) -> str:
        """A table for notebooks."""
        return tenet.display.tensor_html(self)


def wrap(structure: Structure, blocks: Blocks) -> SymmetricTensor:
    """A tensor that takes over the `blocks`, unchecked."""
    t = object.__new__(SymmetricTensor)
    t.structure, t.blocks = structure, blocks
    return t


def unpickle(
    structure: Structure, array: Array, of_complex_map: bool
) -> SymmetricTensor:
    """Undo ``__reduce__``. Pickles name this function, so it cannot move."""
    array = backend_of(array).xp.asarray(as_array(array), copy=True)
    return wrap(structure, as_blocks(structure.packing, array, of_complex_map))


def check_tensor(*tensors: object) -> None:
    """Raise unless all of these are tensors."""
    for t in tensors:
        if not isinstance(t, SymmetricTensor):
            raise TypeError(
                f"expected a SymmetricTensor, not {type(t).__name__}; "
                "SymmetricTensor.from_dense makes one from an array"
            )


def host_entries(a: SymmetricTensor, b: SymmetricTensor) -> list[Matrix]:
    """The numbers of two tensors on the same legs, entry for entry."""
    pair = alike(a.blocks, b.blocks)
    return [backend_of(x.array).to_host(x.array) for x in pair]


def _converted(t: SymmetricTensor, array: Array) -> SymmetricTensor:
    """`t` with its numbers in a new array; raise if they did not fit."""
    result = wrap(t.structure, t.blocks.with_array(array))
    is_narrower = np.finfo(result.dtype).bits < np.finfo(t.dtype).bits
    if is_narrower and not backend_of(array).is_traced(array):
        before, after = host_entries(t, result)
        if (np.isinf(after) & np.isfinite(before)).any():
            raise ValueError(f"an entry is too large for {result.dtype}")
        if before.any() and not after.any():
            raise ValueError(f"every entry is too small for {result.dtype}")
    return result
