# %% [markdown]
# # Reshaping legs
#
# Algorithms need a few more tools around their decompositions: merging legs,
# enlarging them, and handing a tensor to code that knows only vectors.
#
# ## Fusing and splitting
#
# When some legs make up a whole side of a tensor, they are *already* fused:
# the rows of $B_c$ are the copies of $c$ in their product. So fusing is a leg
# move, a change of label, and a move back.
#
# ```text
#     │ │   │              ┃    │
#    ┌┴─┴───┴┐    fuse    ┌┸────┴┐
#    │   T   │    ────→   │  T   │
#    └───┬───┘            └──┬───┘
# ```

# %% tags=["export", "hide-input"] module="tenet.ops.reshaping"
"""Fusing and splitting legs, and trivial legs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tenet.arguments import as_axes, as_choice, as_dtype
from tenet.backends.registry import as_array, backend_of
from tenet.blocks.packing import Array, Matrix
from tenet.blocks.plans import Boxes, Plan, copying
from tenet.blocks.storage import Blocks
from tenet.cache import cached_arrays
from tenet.ops.arithmetic import weighted
from tenet.ops.construct import Spaces, on_side
from tenet.ops.contraction import arranged, in_ring_order
from tenet.ops.convert import from_dense
from tenet.ops.moves import apply_plans, repartition, twist
from tenet.structure.layout import (
    Structure,
    as_structure,
    boxes_of,
    structure_of,
)
from tenet.structure.legs import IN, OUT, Leg, Side
from tenet.structure.planning import twists_of
from tenet.structure.recoupling import paths_of
from tenet.structure.spaces import GradedSpace
from tenet.structure.tables import Numbering, find_rows
from tenet.symmetry.protocol import Sector
from tenet.tensor import Legs, SymmetricTensor, check_tensor, wrap

# %% [markdown]
# Fusing a bond at both its ends should not change a contraction. For fermions
# that takes care, because `einsum` [twists](09_contraction.py) each dual leg
# of a bond, while `@` twists none. A fused leg has one arrow, so `einsum` can
# twist all of its parts or none.
#
# | Legs that can be odd | The fused leg | Unchanged |
# |---|---|---|
# | none is dual | is not dual | `einsum` and `@` |
# | all are dual | is dual | `einsum` and `@` |
# | some are dual | is not dual | only one: say which to `preserve` |
#
# Here "dual" is meant after bending the legs to the side of the first. The
# second row is the first as seen from the other side, so we fuse there and
# bend the result back. In the third row `einsum` and `@` differ before fusing
# and agree after it, so one must give way. To preserve `einsum`, the `IN` end
# of the bond takes the twists into its entries.

# %% tags=["export"]
Preserve: TypeAlias = Literal["einsum", "@"] | None


def _duals_on(side: Side, legs: Sequence[Leg]) -> list[int]:
    """Which of the legs are dual once they are bent to `side`."""
    return [i for i, leg in enumerate(legs) if leg.on(side).dual]


def _can_be_odd(legs: Iterable[Leg]) -> bool:
    """Whether some state of these legs together is a fermion."""
    signs = {1}
    for leg in legs:
        if leg.space.provider.symmetric:  # anyons are contracted untwisted
            twists = set(twists_of(leg.space.labels).tolist())
            signs = {sign * other for sign in signs for other in twists}
    return -1 in signs


def _how_to_fuse(
    legs: Sequence[Leg], preserve: Preserve
) -> tuple[Side, list[int]]:
    """The side on which `legs` are fused, and which are twisted first."""
    first = legs[0]
    if preserve is not None:
        as_choice(preserve, "preserve", ("einsum", "@"))
        if preserve == "@" or first.side is OUT:
            return first.side, []
        return IN, [i for i in _duals_on(IN, legs) if _can_be_odd([legs[i]])]
    for side in first.side, first.mirrored().side:
        if not _can_be_odd(legs[i] for i in _duals_on(side, legs)):
            return side, []
    raise ValueError(
        f"the fermionic legs {tuple(legs)} point both ways, so as one leg "
        "they cannot keep the signs of both `einsum` and `@`. Pass "
        'preserve="einsum" (also for `tensordot`) or preserve="@", the same '
        "at both ends of the bond and to `split`"
    )


# %% [markdown]
# Fusing and splitting are the same move, with other labels for the rows.


# %% tags=["export"]
def _relabelled(t: SymmetricTensor, legs: Sequence[Leg]) -> SymmetricTensor:
    """The same buffer, under legs that lay it out in the same way."""
    return wrap(structure_of(t.provider, tuple(legs)), t.blocks)


def _replace_legs(
    t: SymmetricTensor,
    axes: tuple[int, ...],
    side: Side,
    new: Sequence[Leg] | None,
) -> SymmetricTensor:
    """Put `new` legs, or one fused leg, in place of `axes`, via `side`."""
    rest = in_ring_order(t.structure, axes)[1]
    if side is OUT:
        rest = rest[::-1]
        moved = repartition(t, axes, rest)
        fused, others = moved.structure.rows, moved.domain
    else:
        moved = repartition(t, rest, axes)
        fused, others = moved.structure.cols, moved.codomain
    new = new or [Leg(fused.space, side).on(t.legs[axes[0]].side)]
    result = _relabelled(moved, [*(leg.on(side) for leg in new), *others])
    placed = result.structure.rows if side is OUT else result.structure.cols
    if placed.space != fused.space:
        old = t.legs[axes[0]]
        raise ValueError(f"the legs {tuple(new)} do not fuse to {old}")
    names = [(min(axes), k) for k in range(len(new))] + [(x, 0) for x in rest]
    sides = [leg.side for leg in (*new, *(t.legs[x] for x in rest))]
    order = sorted(zip(names, sides), key=lambda pair: pair[0])
    return cast("SymmetricTensor", arranged(result, names, dict(order)))


# %% tags=["export"]
def fuse(
    t: SymmetricTensor, axes: Sequence[int], *, preserve: Preserve = None
) -> SymmetricTensor:
    """Merge some legs, in the given order, into one.

    The new leg takes the side of the first of them and the place of the
    lowest. It is not dual, unless fermionic signs need that. `split` undoes
    this, and fusing `mirrored()` legs at both ends of a bond changes no
    contraction.

    Parameters
    ----------
    t : SymmetricTensor
    axes : sequence of int
    preserve : "einsum" or "@", optional
        Which contraction keeps its fermionic signs; "einsum" includes
        `tensordot`. Give the same at both ends of a bond. The new leg is
        then never dual.

    Raises
    ------
    ValueError
        If fermionic legs point both ways, and `preserve` is not given.

    Examples
    --------
    >>> half = GradedSpace.new(SU2, {SU2Sector(1): 1})
    >>> tenet.fuse(tenet.identity([half, half]), (0, 1)).legs[0]
    Leg(GradedSpace(SU2, {j=0: 1, j=1: 1}), OUT)
    """
    check_tensor(t)
    if not (axes := as_axes(axes, t.ndim)):
        raise ValueError("there are no axes to fuse; see insert_leg")
    side, twisted = _how_to_fuse([t.legs[axis] for axis in axes], preserve)
    if twisted:
        t = twist(t, [axes[i] for i in twisted])
    return _replace_legs(t, axes, side, None)


# %% tags=["export"]
def split(
    t: SymmetricTensor,
    axis: int,
    legs: Iterable[Leg],
    *,
    preserve: Preserve = None,
) -> SymmetricTensor:
    """Replace a fused leg by the `legs` from which `fuse` made it.

    `preserve` must be what `fuse` was given.
    """
    check_tensor(t)
    (axis,), legs = as_axes([axis], t.ndim), as_structure(legs).legs
    side, twisted = _how_to_fuse(legs, preserve)
    if t.legs[axis].on(side).dual:
        raise ValueError(
            f"the legs {legs} fuse to a leg that points the other way than "
            f"{t.legs[axis]}; try their `mirrored()` forms, or for fermions "
            "the `preserve` that `fuse` was given"
        )
    t = _replace_legs(t, (axis,), side, legs)
    return twist(t, [axis + i for i in twisted]) if twisted else t


# %% [markdown]
# A leg that holds one copy of the unit is like an axis of length one. Adding
# or removing it does not touch a single number.


# %% tags=["export"]
def insert_leg(
    t: SymmetricTensor, axis: int, side: Side = OUT, dual: bool = False
) -> SymmetricTensor:
    """Add a trivial leg, which becomes the given axis of the result."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim + 1)
    leg = Leg(GradedSpace.new(t.provider, {t.provider.unit: 1}), side, dual)
    return _relabelled(t, (*t.legs[:axis], leg, *t.legs[axis:]))


def remove_leg(t: SymmetricTensor, axis: int) -> SymmetricTensor:
    """Drop a leg that holds just one copy of the unit sector."""
    check_tensor(t)
    (axis,) = as_axes([axis], t.ndim)
    if t.legs[axis].space.sectors != ((t.provider.unit, 1),):
        raise ValueError(f"axis {axis} is not trivial: {t.legs[axis]}")
    return _relabelled(t, t.legs[:axis] + t.legs[axis + 1 :])


# %%
from tenet import adjoint, allclose, dagger, identity, inner, linalg, norm
from tenet.ops.network import einsum
from tenet.symmetry import SU2, U1, SU2Sector, fZ2

v = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(1): 2})
t = SymmetricTensor.random(
    [Leg(v, OUT), Leg(v, IN), Leg(v, IN), Leg(v, OUT)], 0
)
merged = fuse(t, (1, 2))
assert merged.shape == (5, 25, 5) and np.isclose(norm(merged), norm(t))
assert allclose(split(merged, 1, t.legs[1:3]), t)
assert insert_leg(t, 1).shape == (5, 1, 5, 5, 5)
assert remove_leg(insert_leg(t, 1), 1) == t

# %% [markdown]
# Here are two fermionic bonds that point opposite ways. The two contractions
# differ, and either can be preserved.

# %%
mode = GradedSpace.new(fZ2, {0: 1, 1: 1})
up, down = Leg(mode, OUT), Leg(mode, OUT, dual=True)
a = SymmetricTensor.random([up, up.mirrored(), down.mirrored()], seed=0)
b = SymmetricTensor.random([up, down, up.mirrored()], seed=1)
network = einsum("axy,xyb->ab", a, b)
assert not allclose(network, a @ b)
with np.testing.assert_raises_regex(ValueError, "preserve="):
    fuse(a, (1, 2))

left = fuse(a, (1, 2), preserve="einsum")
right = fuse(b, (0, 1), preserve="einsum")
assert allclose(einsum("ax,xb->ab", left, right), network)
assert split(left, 1, a.domain, preserve="einsum") == a
left, right = fuse(a, (1, 2), preserve="@"), fuse(b, (0, 1), preserve="@")
assert allclose(left @ right, a @ b)

# %% [markdown]
# ## Larger spaces
#
# To let a bond grow, we pad its blocks with zeros. Each block goes to the
# corner of the block with the same trees, which is one more
# [plan](../2_blocks/05_plans.py). A direct sum, the heart of adding two matrix
# product states, puts the second tensor in the opposite corner.

# %% tags=["export"] module="tenet.ops.embedding"
"""Tensors on larger spaces."""


@cached_arrays()
def _embedding(
    small: Structure, large: Structure, shifted: tuple[int, ...]
) -> tuple[Structure, list[Plan]]:
    """Blocks go to the start of each axis, or the end of a `shifted` one."""
    number = Numbering()
    forests = [(s.rows.forest, s.cols.forest) for s in (small, large)]
    blocks = find_rows(*[paths_of(*pair, number) for pair in forests])
    source, target = boxes_of(small), boxes_of(large)
    strides = target.strides[blocks]
    at_end = np.isin(small.out_axes + small.in_axes, shifted)
    skipped = (at_end * (target.dims[blocks] - source.dims) * strides).sum(1)
    offsets = target.offsets[blocks] + skipped
    corners = Boxes(target.size, offsets, source.dims, strides)
    return large, [Plan(source, corners, copying(len(blocks)))]


def _check_alike(old: Sequence[Leg], new: Sequence[Leg]) -> None:
    """Raise unless the legs differ only in their sectors and sizes."""
    a, b = (
        [(x.space.provider, x.side, x.dual) for x in y] for y in (old, new)
    )
    if a != b:
        raise ValueError(
            f"the symmetries, sides and duals of {old} and {new} must agree"
        )


def embed(t: SymmetricTensor, legs: Legs) -> SymmetricTensor:
    """The same tensor on legs with more copies or sectors, padded with zeros.

    Examples
    --------
    >>> small, large = (GradedSpace.new(U1, {0: m}) for m in (1, 2))
    >>> one = tenet.identity(small)
    >>> tenet.embed(one, [Leg(small, OUT), Leg(large, IN)]).to_dense()
    array([[1., 0.]])
    """
    check_tensor(t)
    large = as_structure(legs)
    _check_alike(t.legs, large.legs)
    for axis, (old, new) in enumerate(zip(t.legs, large.legs)):
        if any(m > new.space.degeneracy(c) for c, m in old.space.sectors):
            raise ValueError(
                f"on axis {axis}, {old.space} does not fit in {new.space}"
            )
    return apply_plans(t, *_embedding(t.structure, large, ()))


def direct_sum(
    a: SymmetricTensor,
    b: SymmetricTensor,
    axes: Sequence[int] | int | None = None,
) -> SymmetricTensor:
    """Join two tensors block-diagonally along `axes`, by default all.

    On those axes the degeneracies add, with the copies of `a` first. The
    other legs must be equal. Along one axis this is a concatenation.
    """
    check_tensor(a, b)
    _check_alike(a.legs, b.legs)
    axes = as_axes(range(a.ndim) if axes is None else axes, a.ndim)
    legs = list(a.legs)
    for axis, (x, y) in enumerate(zip(a.legs, b.legs)):
        if axis in axes:
            mine, theirs = (Counter(dict(z.space.sectors)) for z in (x, y))
            space = GradedSpace.new(a.provider, mine + theirs)
            legs[axis] = Leg(space, x.side, x.dual)
        elif x != y:
            raise ValueError(f"axis {axis} is not summed, but {x} is not {y}")
    large = structure_of(a.provider, tuple(legs))
    first = apply_plans(a, *_embedding(a.structure, large, ()))
    return first + apply_plans(b, *_embedding(b.structure, large, axes))


def isometry(
    codomain: Spaces, domain: Spaces, dtype: DTypeLike = float
) -> SymmetricTensor:
    """The map W with ``adjoint(W) @ W = 1`` whose blocks are ``eye(m, n)``.

    The legs are read as by `identity`. For a random isometry, take the Q of
    a random tensor.
    """
    structure = as_structure(on_side(codomain, OUT) + on_side(domain, IN))
    labels = structure.cols.coupled
    shapes = structure.packing_over(labels).shapes
    for c, (m, n) in zip(labels.sectors, shapes):
        if m < n:
            raise ValueError(
                f"no isometry exists: the domain has {n} copies of {c}, and "
                f"the codomain {m}"
            )
    flat = np.zeros(structure.packing.size, as_dtype(dtype))
    flat[structure.packing.diagonal] = 1
    return wrap(structure, Blocks(structure.packing, flat))


# %%
w = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(1): 2, SU2Sector(2): 1})
grow = isometry(w, v)
larger = embed(t, [Leg(w, OUT), *t.legs[1:]])
assert allclose(larger, einsum("xa,abcd->xbcd", grow, t))

both = direct_sum(t, 2 * t, axes=(0, 3))
assert both.shape == (10, 5, 5, 10) and np.isclose(
    norm(both), 5**0.5 * norm(t)
)

# %% [markdown]
# ## Operators that carry charge
#
# $S^+$ and $c^\dagger$ change the charge, so they are not symmetric tensors.
# They become symmetric with one more leg, along which the charge flows in.
#
# ```text
#            │                      │         │
#          ┌─┴──┐                 ┌─┴─┐     ┌─┴──┐
#   q ──→──┤ c† │                 │ c ├──→──┤ c† │
#          └─┬──┘                 └─┬─┘     └─┬──┘
#            │                      │         │
# ```
#
# Joining that leg to the one of the adjoint makes a hopping term. Wherever the
# line crosses a site it picks up a sign, and that is the Jordan-Wigner string.

# %% tags=["export"] module="tenet.ops.charged"
"""Operators that change the charge."""


def _charge_of(dense: Matrix, structure: Structure) -> Sector:
    """What must flow in for the largest entry to be allowed."""
    provider = structure.provider
    if not provider.abelian:
        raise ValueError(
            f"give the operator's `charge`, a sector of {provider!r}"
        )
    shape = tuple(leg.space.dim for leg in structure.legs)
    if dense.shape != shape:
        raise ValueError(f"these legs have shape {shape}, not {dense.shape}")
    total, where = provider.unit, np.unravel_index(abs(dense).argmax(), shape)
    for index, leg in zip(where, structure.legs):
        ends = np.cumsum(leg.space.degeneracies)
        c = leg.space.labels.sectors[ends.searchsorted(index, "right")]
        (total,) = provider.fuse(total, c if leg.leaves else provider.dual(c))
    return total


def charged_operator(
    array: ArrayLike, legs: Iterable[Leg], charge: Sector = None
) -> SymmetricTensor:
    """An operator such as S⁺ or c†, with a new first leg for its charge.

    Parameters
    ----------
    array : array_like
        The dense operator. For a multiplet of operators, such as the three
        spherical components of a spin, a stack of them (m descending).
    legs : sequence of Leg
        The operator's own legs.
    charge : sector, optional
        Found from the array if the symmetry is Abelian.

    Examples
    --------
    >>> site = GradedSpace.new(U1, {-1: 1, 1: 1})
    >>> legs = Leg(site, OUT), Leg(site, IN)
    >>> tenet.charged_operator([[0, 0], [1, 0]], legs).legs[0]
    Leg(GradedSpace(U1, {2: 1}), IN)
    """
    structure, dense = as_structure(legs), as_array(array)
    if charge is None:
        charge = _charge_of(backend_of(dense).to_host(dense), structure)
    line = Leg(GradedSpace.new(structure.provider, [(charge, 1)]), IN)
    stack = dense[None, ...] if dense.ndim == len(structure.legs) else dense
    return from_dense(stack, (line, *structure.legs))


# %% [markdown]
# Hop from the third of three sites to the first. The middle site takes no
# part, yet its parity appears, without our asking.

# %%
site = GradedSpace.new(fZ2 * U1, {(0, 0): 1, (1, 1): 1})
create, parity = np.array([[0, 0], [1, 0]]), np.diag([1, -1])
c_dagger = charged_operator(create, [Leg(site, OUT), Leg(site, IN)])
hop = einsum("qad,be,qfc->abcdef", c_dagger, identity(site), adjoint(c_dagger))
expected = np.kron(np.kron(create, parity), create.T)
assert np.array_equal(hop.to_dense().reshape(8, 8), expected)

# %% [markdown]
# ## Tensors as vectors
#
# Krylov solvers and optimisers assume that the inner product is the plain dot
# product. Scaling each sector by $\sqrt{d_c}$ makes it so. Without that, a
# Hermitian operator would not look Hermitian to Lanczos.

# %% tags=["export"] module="tenet.ops.vectors"
"""Tensors as plain vectors, isometrically."""


def to_vector(t: SymmetricTensor) -> Array:
    """A new vector whose dot products are those of `inner`."""
    check_tensor(t)
    data = weighted(t, 0.5).data
    return backend_of(data).xp.asarray(data, copy=True)


def from_vector(
    vector: ArrayLike, legs: SymmetricTensor | Legs
) -> SymmetricTensor:
    """The inverse of `to_vector`, on the given legs or a tensor's.

    Examples
    --------
    >>> t = tenet.identity(GradedSpace.new(SU2, {SU2Sector(3): 1}))
    >>> tenet.to_vector(t), tenet.from_vector([2], t) == t
    (array([2.]), True)
    """
    values = as_array(vector)
    if values.shape[1:] == (1,):  # SciPy's operators also pass columns
        values = values[:, 0]
    legs = legs.structure if isinstance(legs, SymmetricTensor) else legs
    return weighted(SymmetricTensor(legs, values), -0.5)


# %% [markdown]
# Here SciPy finds the lowest state of a map that acts on one leg only.

# %%
from scipy.sparse.linalg import LinearOperator, eigsh

x = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=1)
h, size = x + dagger(x), to_vector(t).size


def apply(vector: np.ndarray) -> np.ndarray:
    return to_vector(
        einsum("xb,abcd->axcd", h.transpose(), from_vector(vector, t))
    )


(energy,), _ = eigsh(
    LinearOperator((size, size), apply), 1, which="SA", v0=to_vector(t)
)
assert np.isclose(energy, linalg.eigh(h)[0].to_dense().diagonal().min())
assert np.isclose(to_vector(t) @ to_vector(t), inner(t, t))

# %% [markdown]
# ## Exercises
#
# 1. Build $\mathbf S_1\cdot\mathbf S_2$ with $SU(2)$ symmetry from the
#    spherical components $(-S^+/\sqrt2,\ S^z,\ S^-/\sqrt2)$.

# %% tags=["hide-cell"]
half = GradedSpace.new(SU2, {SU2Sector(1): 1})
components = [-create.T / 2**0.5, parity / 2, create / 2**0.5]
spin = charged_operator(
    components, [Leg(half, OUT), Leg(half, IN)], SU2Sector(2)
)
exchange = einsum("qac,qdb->abcd", spin, adjoint(spin))
assert np.allclose(exchange.data, [-3 / 4, 1 / 4])

# %% [markdown]
# 2. What is the spectrum of a direct sum of two square maps?

# %% tags=["hide-cell"]
together = linalg.eigh(direct_sum(h, -h))[0].to_dense().diagonal()
alone = np.linalg.eigvalsh(h.to_dense())
assert np.allclose(np.sort(together), np.sort([*alone, *-alone]))
