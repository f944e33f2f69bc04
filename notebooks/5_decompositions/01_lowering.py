# %% [markdown]
# # From a tensor to its matrices
#
# Every decomposition in this part has the same three steps.
#
# 1. **Lower**: move the chosen legs to the two sides, so that the tensor is
#    a list of matrices $B_c$.
# 2. Factorize each matrix, $B_c = X_c Y_c$.
# 3. **Frame** the results: read the $X_c$ and the $Y_c$ as tensors, joined by
#    a new leg, the *bond*.
#
# ```text
#     left legs             │   │
#      │   │               ┌┴───┴┐
#     ┌┴───┴┐              │  X  │
#     │  T  │      =       └──┬──┘  bond
#     └┬───┬┘              ┌──┴──┐
#      │   │               │  Y  │
#     right legs           └┬───┬┘
# ```
#
# This chapter writes the first and last steps, once for all.
#
# ## Lowering
#
# On the tensor's own partition there is nothing to move. We do look at the
# numbers, though. Given a NaN, LAPACK may return garbage or never return,
# and one pass over the buffer is nothing beside a factorization.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.lowering"
"""What all decompositions share: the matrices, and the factors' legs."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np

from tenet.arguments import as_flag, as_pair
from tenet.backends.protocol import Backend, Ranks, backend_of
from tenet.blocks.packing import Array
from tenet.cache import cached
from tenet.dense.magnitude import all_finite, sum_of_squares, vector_norm
from tenet.ops.moves import repartition
from tenet.structure.layout import Structure, positions, structure_of
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor

# %% tags=["export"]
Axes: TypeAlias = tuple[Sequence[int], Sequence[int]] | None


def check_finite(
    structure: Structure,
    data: Array,
    problem: str = "the tensor holds NaN or Inf",
    error: type[Exception] = ValueError,
) -> None:
    """Raise if concrete data hold NaN or Inf, naming the sector."""
    if not all_finite(data := np.asarray(data)):
        for c, b in zip(
            structure.labels.sectors, structure.packing.split(data)
        ):
            if not np.isfinite(b).all():
                raise error(f"{problem} in sector {c}")


def lower(t: SymmetricTensor, axes: Axes) -> tuple[Backend, Structure, Array]:
    """The backend, structure and finite data of `t` on a partition."""
    if type(t) is not SymmetricTensor:
        check_tensor(t)
    data = t.data
    backend = backend_of(data)
    if not backend.is_traced(data):
        host = np.asarray(data)
        if not math.isfinite(sum_of_squares(host)):
            check_finite(t.structure, host)
            if vector_norm(host / 2**20) > np.finfo(host.dtype).max / 2**22:
                raise ValueError(
                    f"the norm is too near the largest {host.dtype}; "
                    "scale the tensor down"
                )
    if axes is not None:
        t = repartition(t, *as_pair(axes, "(left, right)"))
        data = t.data
    return backend, t.structure, data


# %%
from tenet.ops.construct import from_matrices, identity
from tenet.symmetry import U1

v = GradedSpace.new(U1, {0: 1, 1: 1})
broken = from_matrices([Leg(v, OUT), Leg(v, IN)], {0: [[1]], 1: [[np.nan]]})
with np.testing.assert_raises_regex(ValueError, r"U1Sector\(charge=1\)"):
    lower(broken, None)

# %% [markdown]
# ## The bond
#
# An $m\times n$ matrix has compact factors of inner size $\min(m, n)$, and
# that is the bond's degeneracy in its sector. It follows from the legs
# alone, never from the numerical rank, so JAX can know every shape before it
# sees a number. The bond is not dual on either factor, which makes its
# sectors exactly the coupled ones. The factors' buffers are then just the
# $X_c$ and the $Y_c$, end to end.
#
# A caller may ask for a smaller bond, but not for a larger one.


# %% tags=["export"]
class Frame(NamedTuple):
    """The structures of ``left @ middle @ right`` around a bond.

    `ranks` has the bond's degeneracy in each coupled sector, or is None
    for the full bond.
    """

    left: Structure
    middle: Structure
    right: Structure
    ranks: Ranks | None


def around(
    structure: Structure, bond: GradedSpace, ranks: Ranks | None
) -> Frame:
    provider, out, into = structure.provider, Leg(bond, OUT), Leg(bond, IN)
    return Frame(
        structure_of(provider, (*structure.codomain, into)),
        structure_of(provider, (out, into)),
        structure_of(provider, (out, *structure.domain)),
        ranks,
    )


def full_ranks(structure: Structure) -> Ranks:
    shapes = structure.packing.shapes if structure.labels.sectors else ()
    return tuple(map(min, shapes))


@cached()
def frame_of(structure: Structure, bond: GradedSpace | None = None) -> Frame:
    labels, full = structure.labels, full_ranks(structure)
    if bond is None:
        return around(structure, GradedSpace(labels, full), None)
    if bond.provider != structure.provider:
        raise ValueError(
            f"the bond has the symmetry {bond.provider!r}, and the tensor "
            f"{structure.provider!r}"
        )
    ranks = [0] * len(full)
    for (c, wanted), i in zip(bond.sectors, positions(bond.labels, labels)):
        if wanted > (available := full[i] if i >= 0 else 0):
            raise ValueError(
                f"the bond asks for degeneracy {wanted} in sector {c}, but "
                f"the untruncated bond has only {available} there"
            )
        ranks[i] = wanted
    return around(structure, bond, tuple(ranks))


def as_bond(bond: GradedSpace | None) -> GradedSpace | None:
    if bond is not None and not isinstance(bond, GradedSpace):
        raise TypeError(
            "bond must be a GradedSpace, such as select_bond(...).bond, "
            f"not {type(bond).__name__}"
        )
    return bond


# %%
from tenet.structure.layout import as_structure

tall, wide = (
    GradedSpace.new(U1, {0: 3, 1: 1, 2: 5}),
    GradedSpace.new(U1, {0: 2, 1: 4}),
)
structure = as_structure([Leg(tall, OUT), Leg(wide, IN)])
bond = frame_of(structure).middle.legs[0].space
assert bond == GradedSpace.new(U1, {0: 2, 1: 1})
with np.testing.assert_raises_regex(ValueError, "degeneracy 4 .* only 1"):
    frame_of(structure, wide)

# %% [markdown]
# ## The gauge
#
# A bond has a freedom of its own, its *gauge*: $XY = (XG)(G^{-1}Y)$ for any
# invertible $G$. Asking for isometries and a diagonal or triangular factor
# uses up most of it. For distinct, non-zero values, what remains is a diagonal
# $G$ of phases. LAPACK's choice of these is arbitrary, and may jump when the
# input barely moves. Usually nobody minds. A fixed-point iteration does, since
# it compares each factor with the previous one. On request, we turn every
# column so that its largest entry is positive.

# %% tags=["export"] module="tenet.ops.linalg.gauge"
"""Fixing the phases on a bond."""

from tenet.tensor import with_stored, wrap_diagonal


def phase_of(backend: Backend, x: Array) -> Array:
    """``x / abs(x)``, and 1 at zero."""
    x = backend.xp.where(x == 0, 1, x)
    return x / abs(x).astype(x.dtype)


def column_phases(backend: Backend, a: Array) -> tuple[Array]:
    if not a.size:
        return (a.ravel(),)
    # The first of nearly equal entries, so that rounding cannot choose.
    sizes, slack = abs(a), np.finfo(a.dtype).eps ** 0.5
    rows = (sizes >= (1 - slack) * sizes.max(axis=0)).argmax(axis=0)
    return (phase_of(backend, a[rows, np.arange(a.shape[1])]),)


Factors = TypeVar("Factors", bound=tuple[SymmetricTensor, ...])


def gauged(factors: Factors, fix_phases: bool) -> Factors:
    """Left, middle and perhaps right factors, in the fixed gauge if asked."""
    if fix_phases is False or not as_flag(fix_phases, "fix_phases"):
        return factors
    left, middle, *right = factors
    backend, packing = backend_of(left.data), left.structure.packing
    (values,) = backend.blockwise(column_phases, (left.data,), (packing,))
    phases, back = (
        wrap_diagonal(middle.structure, x) for x in (values, values.conj())
    )
    if backend.is_traced(values):  # the tangent need not commute with phases
        middle = with_stored(middle, (phases @ middle @ back).data)
    return cast("Factors", (left @ back, middle, *(phases @ x for x in right)))


# %%
x = from_matrices(
    [Leg(wide, OUT), Leg(bond, IN)],
    {0: [[1, -1], [-2j, 1]], 1: np.ones((4, 1))},
)
one = identity(bond)
fixed, _, undo = gauged((x, one, one), fix_phases=True)
assert np.allclose(fixed.data[:4], [1j, 1, 2, -1]) and fixed @ undo == x
