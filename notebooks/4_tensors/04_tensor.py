# %% [markdown]
# # The tensor
#
# After all that preparation, a tensor is a small thing: a structure, and a
# flat array of numbers. It is immutable. No operation writes to it, or to
# an array that you made it from.
#
# There is one refinement. The $S$ of an SVD is diagonal, and `U @ S` ought
# to cost a scaling and not a matrix product. So a NumPy tensor may hold
# only its diagonal, and build the full matrices if anyone asks. (The real
# $S$ of a complex tensor also remembers where it came from, for a reason
# that belongs to [JAX](../7_jax/11_backend.py).)
#
# The class is also the index of the library: most of its methods are one
# line that calls a function from a later chapter.

# %% tags=["export", "hide-input"] module="tenet.tensor"
"""A structure and its data."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

import tenet
from tenet.arguments import as_dtype
from tenet.backends.protocol import backend_of, get_backend
from tenet.blocks.packing import Array
from tenet.cache import lazy
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.spaces import GradedSpace
from tenet.symmetry.protocol import Symmetry

# %% tags=["export"]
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


# %% [markdown]
# The constructor checks and copies what a user gives it. Inside the library
# the data are fresh and known to fit, so we skip both.


# %% tags=["export"]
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

from tenet.blocks.packing import Matrix
from tenet.structure.layout import boxes_of
from tenet.structure.trees import FusionTree
from tenet.symmetry.protocol import Sector


class Labelled(dict[Any, Array]):
    """A tensor's parts, which can also be found by plain labels."""

    def __init__(self, structure: Structure, items: Any) -> None:
        super().__init__(items)
        self.structure = structure
        if "jax" in sys.modules:  # which must be told that this is a dict
            enable_jax()

    def key_of(self, label: Any) -> Any:
        """The coupled sector that a label stands for."""
        return self.structure.provider.coerce(label)

    def __missing__(self, label: Any) -> Array:
        if label not in self:
            raise KeyError(label)
        return self[self.key_of(label)]

    def __contains__(self, label: Any) -> bool:
        try:
            return super().__contains__(self.key_of(label))
        except (TypeError, ValueError):  # not a label at all
            return False

    def get(self, label: Any, default: Any = None) -> Any:
        return self[label] if label in self else default  # noqa: SIM401

    def __reduce__(self) -> tuple[Any, ...]:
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
    structure = t.structure
    backend_of(t.data)  # refuses a batch
    items = zip(structure.labels.sectors, structure.packing.split(t.data))
    return Labelled(structure, items)


def assemble(
    what: str, shapes: Mapping[Any, tuple[int, ...]], given: Sequence[Any]
) -> Array:
    """Given arrays end to end, in the order of `shapes`; zeros elsewhere."""
    arrays: dict[Any, Array] = {}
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
    flats = {key: array.ravel() for key, array in arrays.items()}
    xp = backend_of(*flats.values()).xp
    dtype = np.result_type(*{a.dtype for a in flats.values()} or [float])
    return xp.concatenate(
        [np.empty(0, dtype)]
        + [
            flats[key] if key in flats else np.zeros(shape, dtype).ravel()
            for key, shape in shapes.items()
        ]
    )


def items_of(mapping: Any, keys: str) -> Any:
    if not isinstance(mapping, Mapping):
        kind = type(mapping).__name__
        raise TypeError(f"expected a dict from {keys} to arrays, not a {kind}")
    return mapping.items()


def from_matrices(
    structure: Structure | Iterable[Leg], matrices: Mapping[Any, ArrayLike]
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
    given = [(coerce(c), m) for c, m in items_of(matrices, "sectors")]
    return wrap(structure, assemble("coupled sector", shapes, given))


def on_side(legs: Any, side: Side) -> list[Leg]:
    """Legs with the spaces and duals of the given legs, or bare spaces."""
    several = hasattr(legs, "__iter__") and not isinstance(legs, Leg)
    return [
        Leg(x.space, side, x.dual) if isinstance(x, Leg) else Leg(x, side)
        for x in (legs if several else [legs])
    ]


def identity(
    legs: Iterable[Leg | GradedSpace] | Leg | GradedSpace,
    dtype: DTypeLike = float,
) -> SymmetricTensor:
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
    return wrap_diagonal(structure, ones)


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
def block_positions(structure: Structure) -> dict[Any, Matrix]:
    """For each pair of trees, where its block's entries are stored."""
    rows, cols = structure.rows.forest.trees, structure.cols.forest.trees
    pairs, order = (
        structure.pairs,
        np.argsort(structure.out_axes + structure.in_axes),
    )
    views = boxes_of(structure).views(np.arange(structure.packing.size))
    return {
        (rows[f], cols[g]): view.transpose(order)
        for f, g, view in zip(pairs.row.tolist(), pairs.col.tolist(), views)
    }


def block_finder(
    structure: Structure, places: Mapping[Any, Matrix]
) -> Callable[[Any], Any]:
    """The function from any name of a block to its pair of trees."""
    order = np.argsort(structure.out_axes + structure.in_axes)
    labels = [leg.space.labels.sectors for leg in structure.legs]
    named: dict[Any, list[Any]] = {}
    for trees, choices in zip(
        places, structure.pairs.choices[:, order].tolist()
    ):
        sectors = tuple(leg[i] for leg, i in zip(labels, choices))
        named.setdefault(sectors, []).append(trees)

    def trees_of(key: Any) -> Any:
        if not isinstance(key, tuple) or not key:
            raise TypeError(f"a block is named by a tuple, not by {key!r}")
        if isinstance(key[0], FusionTree):
            return tuple(
                tree._replace(vertices=tree[3] * any(tree[3])) for tree in key
            )
        first, *others = named.get(
            tuple(map(structure.provider.coerce, key)), [key]
        )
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
    def finder(self) -> Callable[[Any], Any]:
        """`block_finder`, made at the first look-up that needs it."""
        return block_finder(self.structure, block_positions(self.structure))

    def key_of(self, label: Any) -> Any:
        """The pair of trees that a label stands for."""
        return self.finder(label)


def to_blocks(
    t: SymmetricTensor,
) -> dict[tuple[FusionTree, FusionTree], Array]:
    """Copies of the blocks, by ``(out tree, in tree)``.

    A block has one axis per leg, over the copies of that leg's sector.
    Look one up by any key that `from_blocks` takes.
    """
    check_tensor(t)
    data, places = t.data, block_positions(t.structure)
    backend_of(data)  # refuses a batch
    items = [(trees, data[where]) for trees, where in places.items()]
    return LabelledBlocks(t.structure, items)


def from_blocks(
    legs: Structure | Iterable[Leg], blocks: Mapping[Any, ArrayLike]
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
    places = block_positions(structure)
    trees_of = block_finder(structure, places)
    given = [(trees_of(key), x) for key, x in items_of(blocks, "trees")]
    shapes = {trees: where.shape for trees, where in places.items()}
    where = np.concatenate([np.empty(0, int), *places.values()], axis=None)
    return wrap(structure, assemble("block", shapes, given)[where.argsort()])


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
