# %% [markdown]
# # The tensor
#
# After all that preparation, a tensor is a small thing. Its `structure` says
# what the legs are, and its [`blocks`](../2_blocks/09_storage.py) hold the
# numbers. It is immutable. No operation writes to it, or to an array that you
# made it from.
#
# The class is also the index of the library: most of its methods are one
# line that calls a function from a later chapter.

# %% tags=["export", "hide-input"] module="tenet.tensor"
"""A structure and its data."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NoReturn, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import tenet
from tenet.arguments import as_dtype
from tenet.backends.registry import (
    as_array,
    backend_of,
    common_backend,
    dtype_of,
    enable_imported,
    get_backend,
)
from tenet.blocks.packing import Array, DType, Indices, Matrix
from tenet.blocks.storage import Blocks, Diagonal, alike, as_blocks
from tenet.cache import lazy
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.symmetry.protocol import Symmetry

# %% tags=["export"]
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


# %% [markdown]
# The constructor checks and copies what a user gives it. Inside the library
# the blocks are fresh and known to fit, so `wrap` skips both.


# %% tags=["export"]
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


# %%
from tenet.symmetry import SU2, U1, SU2Sector

v = GradedSpace.new(U1, {0: 2, 1: 1})
t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0, dtype=complex)
with np.testing.assert_raises_regex(ValueError, "read-only"):
    t.data[0] = 0
with np.testing.assert_raises_regex(TypeError, "imaginary part"):
    t.astype(float)
t

# %% [markdown]
# ## Matrices in and out
#
# The most direct way to look inside a tensor, or to make one, is by its
# coupled-sector matrices. Reading them costs nothing, as they are views.

# %% tags=["export"] module="tenet.ops.construct"
"""Tensors from matrices and blocks, and back."""

from tenet.structure.layout import boxes_of
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector

Trees: TypeAlias = tuple[FusionTree, FusionTree]


class Labelled(dict[Any, Array]):
    """A tensor's parts, which can also be found by plain labels."""

    def __init__(
        self, structure: Structure, items: Iterable[tuple[Hashable, Array]]
    ) -> None:
        """Hold the parts of a tensor of this structure."""
        super().__init__(items)
        self.structure = structure
        enable_imported()  # a library that traces must learn this is a dict

    def key_of(self, label: object) -> Hashable:
        """The coupled sector that a label stands for."""
        return cast("Hashable", self.structure.provider.coerce(label))

    def __missing__(self, label: object) -> Array:
        """Look the label up by the key that it stands for."""
        if label not in self:
            raise KeyError(label)
        return self[self.key_of(label)]

    def __contains__(self, label: object) -> bool:
        """Whether the label stands for a key."""
        try:
            return super().__contains__(self.key_of(label))
        except (TypeError, ValueError):  # not a label at all
            return False

    def get(self, label: object, default: object = None) -> Array:
        """The part with this label, if there is one."""
        return self[label] if label in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle as a plain dict."""
        return dict, (dict(self),)


def to_matrices(t: SymmetricTensor) -> dict[Sector, Array]:
    """The matrix of each coupled sector, as a read-only view.

    Look one up by its sector, or by any label that `from_matrices` takes.

    Examples
    --------
    >>> one = tenet.identity([Leg(GradedSpace.new(U1, {5: 1}), OUT)])
    >>> tenet.to_matrices(one)
    {U1Sector(charge=5): array([[1.]])}
    >>> tenet.to_matrices(one)[5]
    array([[1.]])
    """
    check_tensor(t)
    matrices = t.blocks.backend.split(t.data, t.structure.packing)
    return Labelled(t.structure, zip(t.structure.labels.sectors, matrices))


def _assemble(
    what: str,
    shapes: Mapping[Any, tuple[int, ...]],
    given: Sequence[tuple[Hashable, ArrayLike]],
) -> Array:
    """Given arrays end to end, in the order of `shapes`; zeros elsewhere."""
    arrays: dict[Hashable, Array] = {}
    for key, values in given:
        if key not in shapes:
            raise ValueError(f"these legs have no {what} {key}")
        if key in arrays:
            raise ValueError(f"the {what} {key} is given twice")
        arrays[key] = array = as_array(values)
        if array.shape != shapes[key]:
            raise ValueError(
                f"the {what} {key} has shape {shapes[key]}, not {array.shape}"
            )
    backend = common_backend(*arrays.values())
    beside = next(filter(backend.owns, arrays.values()), None)
    dtype = np.result_type(*set(map(dtype_of, arrays.values())) or [float])
    parts = [arrays[k] if k in arrays else np.zeros(shapes[k]) for k in shapes]
    flats = []
    for part in parts or [np.empty(0)]:
        part = backend.astype(backend.asarray(part, beside), dtype)
        flats.append(backend.xp.reshape(part, (-1,)))
    return backend.xp.concat(flats)


def _items_of(mapping: object, keys: str) -> Iterable[tuple[Any, ArrayLike]]:
    """The items of what must be a dict from `keys` to arrays."""
    if not isinstance(mapping, Mapping):
        kind = type(mapping).__name__
        raise TypeError(f"expected a dict from {keys} to arrays, not a {kind}")
    return mapping.items()


def from_matrices(
    structure: Legs, matrices: Mapping[Any, ArrayLike]
) -> SymmetricTensor:
    """A tensor from copies of its coupled-sector matrices.

    Sectors that are not given are zero.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> tenet.from_matrices([Leg(v, OUT), Leg(v, IN)], {1: [[7]]}).to_dense()
    array([[0., 0.],
           [0., 7.]])
    """
    structure = as_structure(structure)
    shapes = dict(zip(structure.labels.sectors, structure.packing.shapes))
    coerce = structure.provider.coerce
    given = [(coerce(c), m) for c, m in _items_of(matrices, "sectors")]
    flat = _assemble("coupled sector", shapes, given)
    return wrap(structure, Blocks(structure.packing, flat))


# %% [markdown]
# The identity is diagonal, and is stored so.

# %% tags=["export"]
Spaces: TypeAlias = Iterable[Leg | GradedSpace] | Leg | GradedSpace


def on_side(legs: Any, side: Side) -> list[Leg]:
    """Legs with the spaces and duals of the given `Spaces`."""
    several = hasattr(legs, "__iter__") and not isinstance(legs, Leg)
    return [
        Leg(x.space, side, x.dual) if isinstance(x, Leg) else Leg(x, side)
        for x in (legs if several else [legs])
    ]


def identity(legs: Spaces, dtype: DTypeLike = float) -> SymmetricTensor:
    """The identity map, with the legs as ``OUT`` and then as ``IN``.

    Each leg keeps its space and its `dual`; a bare space is not dual.

    Examples
    --------
    >>> tenet.identity(GradedSpace.new(SU2, {SU2Sector(1): 1})).to_dense()
    array([[1., 0.],
           [0., 1.]])
    """
    outs = on_side(legs, OUT)
    structure = as_structure(outs + [leg.mirrored() for leg in outs])
    ones = np.ones(sum(structure.rows.totals), as_dtype(dtype))
    return wrap(structure, Diagonal(structure.packing, ones))


# %%
t = from_matrices(t.legs, {0: [[1, 2], [3, 4]], 1: [[5]]})
assert t.data.tolist() == [1, 2, 3, 4, 5]
assert to_matrices(identity(v))[0].tolist() == [[1, 0], [0, 1]]
with np.testing.assert_raises_regex(ValueError, r"has shape \(2, 2\)"):
    from_matrices(t.legs, {0: [[1]]})

# %% [markdown]
# ## Blocks in and out
#
# With several legs on a side, it is often easier to think block by block. A
# block is named by its two trees. Where the sectors on the legs leave only
# one pair of trees, as they always do for charges, those sectors are name
# enough.


# %% tags=["export"]
def _block_positions(structure: Structure) -> dict[Trees, Indices]:
    """For each pair of trees, where its block's entries are stored."""
    rows, cols = structure.rows.forest.trees, structure.cols.forest.trees
    pairs = structure.pairs
    order = np.argsort(structure.out_axes + structure.in_axes)
    views = boxes_of(structure).views(np.arange(structure.packing.size))
    return {
        (rows[f], cols[g]): view.transpose(order)
        for f, g, view in zip(pairs.row.tolist(), pairs.col.tolist(), views)
    }


def _block_finder(
    structure: Structure, places: Iterable[Trees]
) -> Callable[[object], Hashable]:
    """The function from any name of a block to its pair of trees."""
    order = np.argsort(structure.out_axes + structure.in_axes)
    labels = [leg.space.labels.sectors for leg in structure.legs]
    named: dict[Hashable, list[Hashable]] = {}
    for trees, choices in zip(places, structure.pairs.choices[:, order]):
        sectors = tuple(leg[i] for leg, i in zip(labels, choices.tolist()))
        named.setdefault(sectors, []).append(trees)

    def trees_of(key: object) -> Hashable:
        """The pair of trees; or the key itself, if it names no block."""
        if not isinstance(key, tuple) or not key:
            raise TypeError(f"a block is named by a tuple, not by {key!r}")
        if isinstance(key[0], FusionTree):
            return tuple(x._replace(vertices=x[3] * any(x[3])) for x in key)
        sectors = tuple(map(structure.provider.coerce, key))
        first, *others = named.get(sectors, [key])
        if others:
            raise ValueError(
                f"{1 + len(others)} blocks have the sectors {key}; name one "
                "by its pair of fusion trees, as `to_blocks` does"
            )
        return first

    return trees_of


class LabelledBlocks(Labelled):
    """The blocks of a tensor."""

    @lazy
    def finder(self) -> Callable[[object], Hashable]:
        """`_block_finder`, made at the first look-up that needs it."""
        return _block_finder(self.structure, _block_positions(self.structure))

    def key_of(self, label: object) -> Hashable:
        """The pair of trees that a label stands for."""
        return self.finder(label)


# %% [markdown]
# With the positions known, both directions are one look-up.


# %% tags=["export"]
def to_blocks(t: SymmetricTensor) -> dict[Trees, Array]:
    """Copies of the blocks, by ``(out tree, in tree)``.

    A block has one axis per leg, over the copies of that leg's sector.
    Look one up by any key that `from_blocks` takes.
    """
    check_tensor(t)
    data, places = t.data, _block_positions(t.structure)
    take = t.blocks.backend.take
    items = [(trees, take(data, where)) for trees, where in places.items()]
    return LabelledBlocks(t.structure, items)


def from_blocks(
    legs: Legs, blocks: Mapping[Any, ArrayLike]
) -> SymmetricTensor:
    """A tensor from copies of its blocks; those not given are zero.

    A key is a pair of `FusionTree`, as from `to_blocks`. It may instead be
    one sector of each leg's space, if only one block has those.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> legs = [Leg(v, OUT), Leg(v, OUT), Leg(v, IN)]
    >>> tenet.from_blocks(legs, {(0, 1, 1): [[[3]]]}).to_dense()[0, 1, 1]
    np.float64(3.0)
    """
    structure = as_structure(legs)
    places = _block_positions(structure)
    trees_of = _block_finder(structure, places)
    given = [(trees_of(key), x) for key, x in _items_of(blocks, "trees")]
    shapes = {trees: where.shape for trees, where in places.items()}
    where = np.concatenate([np.empty(0, int), *places.values()], axis=None)
    flat = _assemble("block", shapes, given)
    flat = backend_of(flat).take(flat, where.argsort())
    return wrap(structure, Blocks(structure.packing, flat))


# %% [markdown]
# The exchange of two spins has two blocks, one for the singlet and one for
# the triplet: the two numbers with which we
# [began](../3_symmetries/01_protocol.py).

# %%
half = SU2Sector(1)
spin = GradedSpace.new(SU2, {half: 1})
legs = [Leg(spin, OUT)] * 2 + [Leg(spin, IN)] * 2
singlet, triplet = (FusionTree((half, half), SU2Sector(j)) for j in (0, 2))
exchange = from_blocks(
    legs,
    {
        (singlet, singlet): np.full((1, 1, 1, 1), -3 / 4),
        (triplet, triplet): np.full((1, 1, 1, 1), 1 / 4),
    },
)
assert exchange.data.tolist() == [-3 / 4, 1 / 4]
assert from_blocks(legs, to_blocks(exchange)) == exchange

# %% [markdown]
# ## Exercises
#
# 1. Build the number operator on a space with charges 0, 1 and 2.

# %% tags=["hide-cell"]
site = GradedSpace.new(U1, {0: 1, 1: 1, 2: 1})
number = from_matrices(
    [Leg(site, OUT), Leg(site, IN)], {n: [[n]] for n in range(3)}
)
assert number.data.tolist() == [0, 1, 2]

# %% [markdown]
# 2. Why can the blocks of `exchange` not be named by their legs' sectors?

# %% tags=["hide-cell"]
# Both blocks have spin 1/2 on all four legs.
with np.testing.assert_raises_regex(ValueError, "2 blocks"):
    from_blocks(legs, {(half,) * 4: np.ones((1, 1, 1, 1))})
