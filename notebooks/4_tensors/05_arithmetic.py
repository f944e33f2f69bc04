# %% [markdown]
# # Adding, measuring and composing
#
# Tensors with the same legs form a vector space, and they share a layout.
# Sums and multiples are therefore single operations on the buffer.

# %% tags=["export", "hide-input"] module="tenet.ops.arithmetic"
"""Sums, multiples, norms and inner products."""

from __future__ import annotations

import numbers
import operator

import numpy as np

from tenet.arguments import as_tolerance
from tenet.backends.registry import (
    as_array,
    backend_of,
    common_backend,
    dtype_of,
)
from tenet.blocks.packing import Packing
from tenet.blocks.storage import Operation, Product
from tenet.cache import cached
from tenet.structure.layout import (
    Structure,
    in_map_order,
    positions,
    structure_of,
)
from tenet.structure.spaces import SectorList, sector_list
from tenet.tensor import (
    Scalar,
    SymmetricTensor,
    check_tensor,
    host_entries,
    wrap,
)

# %% [markdown]
# A sum pairs axis with axis, as NumPy's does, so every leg must be the same
# on both tensors. It is tempting to ask for less. A matrix `m` and
# `m.transpose(1, 0)` have the same `OUT` leg, the same `IN` leg and the very
# same buffer; they only list the legs in another order. Adding the buffers
# would give $2m$ to someone who expects $m + m^T$. So we refuse, and say which
# call would make the legs agree.


# %% tags=["export"]
def _remedy(a: Structure, b: Structure) -> str:
    """How to give a tensor on `b` the legs of `a`."""
    if (a.codomain, a.domain) == (b.codomain, b.domain):
        partner = dict(zip(a.out_axes + a.in_axes, b.out_axes + b.in_axes))
        order = tuple(partner[axis] for axis in range(len(a.legs)))
        return (
            f"To pair them as maps, take `transpose{order}` of the second; "
            "if it is an `adjoint`, `tenet.dagger` puts its codomain first"
        )
    if all(y.on(x.side) == x for x, y in zip(a.legs, b.legs)):
        return "`tenet.repartition` moves legs to the other side"
    if all(x[1:] == y[1:] for x, y in zip(a.legs, b.legs)):
        return "`tenet.embed` pads a tensor to larger spaces"
    return "`tenet.repartition` puts legs in another order and on other sides"


def _check_same_legs(
    a: SymmetricTensor, b: SymmetricTensor, verb: str
) -> None:
    """Raise unless the two tensors have the same leg at every axis."""
    check_tensor(a, b)
    if a.structure is b.structure or a.structure == b.structure:
        return
    problem = f"cannot {verb} tensors with different legs"
    for axis, (x, y) in enumerate(zip(a.legs, b.legs)):
        if x != y and a.ndim == b.ndim:
            raise ValueError(
                f"{problem}: axis {axis} is {x} on the first and {y} on the "
                f"second. {_remedy(a.structure, b.structure)}"
            )
    raise ValueError(f"{problem}: {a.legs} and {b.legs}")


def add(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a + b``."""
    _check_same_legs(a, b, "add")
    return wrap(a.structure, a.blocks.combined(b.blocks, operator.add))


def subtract(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a - b``."""
    _check_same_legs(a, b, "subtract")
    return wrap(a.structure, a.blocks.combined(b.blocks, operator.sub))


# %% [markdown]
# A multiple keeps the precision of the tensor, whatever that of the scalar.


# %% tags=["export"]
def as_scalar(value: object) -> Scalar:
    """A Python number, or else a backend's own array without axes."""
    if isinstance(value, SymmetricTensor):
        raise TypeError("expected a scalar; tensors are composed with `@`")
    scalar: Scalar = value
    if not isinstance(value, numbers.Complex):
        if (array := as_array(value)).ndim:
            raise TypeError(f"expected a scalar, not shape {array.shape}")
        if not isinstance(scalar := array[()], numbers.Complex):
            return scalar
    return (complex if np.iscomplexobj(scalar) else float)(scalar)


def _made_complex(t: SymmetricTensor) -> SymmetricTensor:
    """`t` with complex entries; a library may refuse to promote by itself."""
    array, dtype = t.blocks.array, np.promote_types(t.dtype, np.complex64)
    array = backend_of(array).astype(array, dtype)
    return wrap(t.structure, t.blocks.with_array(array))


def _scaled(t: SymmetricTensor, by: Operation, x: Scalar) -> SymmetricTensor:
    """``by(t, x)``, entry by entry."""
    if isinstance(x, float | complex):
        t = _made_complex(t) if isinstance(x, complex) else t
        return wrap(t.structure, t.blocks.entrywise(lambda a: by(a, x)))
    backend = common_backend(t.blocks.array, x)
    t = t.to_backend(backend.name)
    t = _made_complex(t) if dtype_of(x).kind == "c" else t
    x = backend.astype(backend.asarray(x, t.blocks.array), t.dtype)
    return wrap(t.structure, t.blocks.with_array(by(t.blocks.array, x)))


def multiply(t: SymmetricTensor, factor: Scalar) -> SymmetricTensor:
    """``t * factor``."""
    factor = factor if type(factor) is float else as_scalar(factor)
    return _scaled(t, operator.mul, factor)


def divide(t: SymmetricTensor, divisor: Scalar) -> SymmetricTensor:
    """``t / divisor``."""
    divisor = as_scalar(divisor)
    if isinstance(divisor, float | complex) and divisor == 0:
        raise ZeroDivisionError("division of a tensor by zero")
    return _scaled(t, operator.truediv, divisor)


# %% [markdown]
# ## Norms count multiplets in full
#
# In $T = \bigoplus_c B_c\otimes 1_{d_c}$ each stored number stands for
# $d_c$ equal ones. Hence
#
# $$\langle A, B\rangle = \operatorname{tr}A^\dagger B
# = \sum_c d_c \operatorname{tr} A_c^\dagger B_c .$$
#
# Forgetting that $d_c$ is the classic mistake with non-Abelian tensors. We
# will meet it again in truncation, and again in gradients.


# %% tags=["export"]
def weighted(t: SymmetricTensor, power: float) -> SymmetricTensor:
    """The tensor with each sector's entries times ``qdim**power``."""
    structure, blocks, array = t.structure, t.blocks, t.blocks.array
    if structure.provider.abelian or not array.size:
        return t
    weights = (structure.labels.qdims**power).astype(dtype_of(array))
    weights = weights.repeat(blocks.counts)
    blocks = blocks.entrywise(lambda a: a * backend_of(a).asarray(weights, a))
    return wrap(structure, blocks)


def norm(t: SymmetricTensor) -> Scalar:
    """The Frobenius norm, as the dense array would have it.

    Examples
    --------
    >>> quartet = GradedSpace.new(SU2, {SU2Sector(3): 1})
    >>> float(tenet.norm(tenet.identity(quartet)))
    2.0
    """
    check_tensor(t)
    return weighted(t, 0.5).blocks.norm()


def inner(a: SymmetricTensor, b: SymmetricTensor) -> Scalar:
    """``tr(a† b)``, for tensors with the same legs."""
    _check_same_legs(a, b, "take the inner product of")
    return a.blocks.dot(weighted(b, 1.0).blocks)


def allclose(
    a: SymmetricTensor,
    b: SymmetricTensor,
    rtol: float | None = None,
    atol: float = 1e-12,
) -> bool:
    """Whether two tensors on the same legs are equal, to a tolerance.

    Stored entries may differ by `atol`, plus `rtol` times the largest entry
    of either tensor. By default `rtol` asks for half the digits of the less
    precise one. Different legs are an error, as in a sum.
    """
    _check_same_legs(a, b, "compare")
    if rtol is None:
        rtol = max(float(np.finfo(t.dtype).eps) for t in (a, b)) ** 0.5
    rtol, atol = as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")
    x, y = host_entries(a, b)
    with np.errstate(over="ignore", invalid="ignore"):
        gap, *sizes = (float(abs(z).max(initial=0)) for z in (x - y, x, y))
    return gap < np.inf and gap <= atol + rtol * max(sizes)


# %%
from tenet.ops.construct import from_matrices, identity, to_matrices
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.symmetry import SU2, SU2Sector

spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
one = identity([spin, spin])
exchange = from_matrices(
    one.legs, {SU2Sector(0): [[-0.75]], SU2Sector(2): [[0.25]]}
)
assert np.isclose(norm(one), 2)  # a 4 x 4 identity, stored as two numbers
assert inner(one, exchange) == 0  # traceless: -3/4 once, 1/4 three times

# %% [markdown]
# ## The adjoint
#
# Reflecting a diagram in a horizontal mirror exchanges the two sides and
# conjugates the numbers: $B_c \to B_c^\dagger$. The axes keep their order,
# so the dense array of the adjoint is simply the complex conjugate.

# %% tags=["export"] module="tenet.ops.composition"
"""Tensors as maps: the adjoint, and composition."""


@cached()
def mirrored(structure: Structure) -> Structure:
    """The structure of the adjoint."""
    legs = tuple(leg.mirrored() for leg in structure.legs)
    return structure_of(structure.provider, legs)


def adjoint(t: SymmetricTensor) -> SymmetricTensor:
    """The Hermitian adjoint: every side flips, and the axes keep their order.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> [leg.side for leg in tenet.adjoint(tenet.identity(v)).legs]
    [IN, OUT]
    """
    check_tensor(t)
    structure = mirrored(t.structure)
    return wrap(structure, t.blocks.adjoint(structure.packing))


# %% [markdown]
# Keeping the axes in place is what a network wants: the bra's legs then have
# the same numbers as the ket's. For an operator we think of $H^\dagger$ as a
# matrix, with its rows first. `dagger` is the adjoint in that order, and it is
# the one to add to $H$. The two have the same buffer.


# %% tags=["export"]
def dagger(t: SymmetricTensor) -> SymmetricTensor:
    """The adjoint with its codomain first, as in ``t + dagger(t)``.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> t = tenet.from_dense([[1, 2], [0, 3]], [Leg(v, OUT), Leg(v, IN)])
    >>> (t + tenet.dagger(t)).to_dense()
    array([[2., 2.],
           [2., 6.]])
    """
    result = adjoint(t)
    return wrap(in_map_order(result.structure), result.blocks)


# %%
with np.testing.assert_raises_regex(ValueError, "tenet.dagger"):
    add(exchange, adjoint(exchange))
assert allclose(add(exchange, dagger(exchange)), multiply(exchange, 2))

# %% [markdown]
# ## Composition
#
# `a @ b` stacks two diagrams, joining the domain of `a` to the codomain of
# `b`. Where two trees meet they give 1 if they are equal and 0 if not, so
# the result is one matrix product per sector.
#
# ```text
#     │   │
#    ┌┴───┴┐
#    │  a  │
#    └┬─┬─┬┘        (a @ b)_c = a_c b_c
#    ┌┴─┴─┴┐
#    │  b  │
#    └──┬──┘
# ```
#
# A sector may be missing on any of the three levels. Giving it empty
# matrices makes that no special case: a product over an empty axis is zero.


# %% tags=["export"]
@cached()
def _union(*lists: SectorList) -> SectorList:
    """The sectors that are in any of the lists."""
    longest = max(lists, key=lambda labels: len(labels.sectors))
    if not any(-1 in positions(labels, longest) for labels in lists):
        return longest
    sectors = sorted({c for labels in lists for c in labels.sectors})
    return sector_list(lists[0].provider, tuple(sectors))


def common_packings(*structures: Structure) -> tuple[Packing, ...]:
    """Packings of several buffers over one list of sectors."""
    labels = _union(*[s.labels for s in structures])
    return tuple([s.packing_over(labels) for s in structures])


@cached()
def _composition(a: Structure, b: Structure) -> tuple[Structure, Product]:
    """The structure of ``a @ b``, and where the matrices lie."""
    if a.cols.factors != b.rows.factors:
        raise ValueError(
            f"`@` joins the domain {a.domain} to the codomain {b.codomain}, "
            "but their spaces or duals differ"
        )
    result = structure_of(a.provider, a.codomain + b.domain)
    return result, Product(result.packing, common_packings(a, b, result))


def compose(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a @ b``: the map `b`, and then the map `a`.

    The domain of `a` must match the codomain of `b`, leg by leg. The result
    has the codomain of `a` followed by the domain of `b`.
    """
    check_tensor(a, b)
    structure, layout = _composition(a.structure, b.structure)
    return wrap(structure, a.blocks.times(b.blocks, layout))


# %% [markdown]
# The swap of two spins is $P = 2\,\mathbf S_1\cdot\mathbf S_2 + \tfrac12$.
# It must square to one.

# %%
swap = add(multiply(exchange, 2), divide(one, 2))
assert allclose(compose(swap, swap), one)

v = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(1): 3, SU2Sector(2): 1})
a = SymmetricTensor.random(
    [Leg(v, OUT), Leg(v, IN), Leg(spin, IN)], 0, complex
)
b = SymmetricTensor.random(
    [Leg(v, OUT), Leg(spin, OUT), Leg(v, IN)], 1, complex
)
assert allclose(dagger(compose(a, b)), compose(dagger(b), dagger(a)))

# %% [markdown]
# ## Exercises
#
# 1. Check that the trace is cyclic, $\operatorname{tr}ab =
#    \operatorname{tr}ba$, though the two products live on different legs.

# %% tags=["hide-cell"]
ab, ba = compose(a, b), compose(b, a)
assert np.isclose(
    inner(identity(ab.codomain), ab), inner(identity(ba.codomain), ba)
)

# %% [markdown]
# 2. Build the projector onto the triplet from `swap`, and find its rank.

# %% tags=["hide-cell"]
triplet = divide(add(one, swap), 2)
assert to_matrices(triplet)[SU2Sector(0)] == 0
assert np.isclose(norm(triplet) ** 2, 3)
