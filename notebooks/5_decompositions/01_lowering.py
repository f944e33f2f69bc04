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

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tenet.arguments import as_flag, as_pair
from tenet.backends.protocol import Backend, Ranks
from tenet.blocks.packing import Array, Matrix
from tenet.cache import cached
from tenet.dense.magnitude import polar_form
from tenet.ops.composition import dagger
from tenet.ops.moves import repartition
from tenet.structure.layout import Structure, positions, structure_of
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, check_tensor, wrap

# %% tags=["export"]
Axes: TypeAlias = tuple[Sequence[int], Sequence[int]] | None


def is_traced(t: SymmetricTensor) -> bool:
    """Whether a tensor's values are hidden from us."""
    return t.blocks.backend.is_traced(t.blocks.array)


def checked(
    t: SymmetricTensor, problem: str, error: type[Exception] = ValueError
) -> SymmetricTensor:
    """`t`; but raise, naming the sector, if it is seen to hold NaN or Inf."""
    if t.blocks.backend.may_be_infinite(t.blocks.array):
        entries = t.blocks.backend.to_host(t.blocks.array)
        parts = np.split(entries, np.cumsum(t.blocks.counts)[:-1])
        for c, part in zip(t.structure.labels.sectors, parts):
            if not np.isfinite(part).all():
                raise error(f"{problem} in sector {c}")
    return t


def lower(t: SymmetricTensor, axes: Axes) -> SymmetricTensor:
    """`t` with the chosen legs on its two sides, if it is fit for LAPACK."""
    check_tensor(t)
    if t.blocks.backend.may_be_infinite(t.blocks.array):
        checked(t, "the tensor holds NaN or Inf")
        if float(t.blocks.norm()) > np.finfo(t.dtype).max.item() / 4:
            raise ValueError(
                f"the norm is too near the largest {t.dtype}; "
                "scale the tensor down"
            )
    if axes is None:
        return t
    return repartition(t, *as_pair(axes, "(left, right)"))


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


def frame_with(
    structure: Structure, bond: GradedSpace, ranks: Ranks | None = None
) -> Frame:
    """The frame for a bond that is known to fit."""
    provider, out, into = structure.provider, Leg(bond, OUT), Leg(bond, IN)
    left = structure_of(provider, (*structure.codomain, into))
    right = structure_of(provider, (out, *structure.domain))
    return Frame(left, structure_of(provider, (out, into)), right, ranks)


def full_ranks(structure: Structure) -> Ranks:
    """The number of singular values in each coupled sector."""
    shapes = structure.packing.shapes if structure.labels.sectors else ()
    return tuple(map(min, shapes))


@cached()
def frame_of(structure: Structure, bond: GradedSpace | None = None) -> Frame:
    """The frame for the full bond, or for a smaller one."""
    labels, full = structure.labels, full_ranks(structure)
    if bond is None:
        return frame_with(structure, GradedSpace(labels, full))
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
    return frame_with(structure, bond, tuple(ranks) or None)


def as_bond(bond: GradedSpace | None) -> GradedSpace | None:
    """Accept a space, or None for the full bond."""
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
# A backend's [factorization](../2_blocks/07_protocol.py) gives three buffers
# for an SVD, and two for an eigendecomposition. The frame makes tensors of
# them.


# %% tags=["export"]
def framed(
    t: SymmetricTensor, frame: Frame, buffers: Sequence[Array]
) -> list[SymmetricTensor]:
    """Tensors for the buffers of a `Factorization`, whose middle is diagonal.

    Any other factors come from `Blocks.blockwise`.
    """
    (left, middle, right, _), (first, values, *others) = frame, buffers
    factors = [
        wrap(left, t.blocks.store_vectors(left.packing, first)),
        wrap(middle, t.blocks.store_values(middle.packing, values)),
    ]
    if others:
        factors.append(
            wrap(right, t.blocks.store_vectors(right.packing, *others))
        )
    return factors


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


def phase_of(backend: Backend, x: Array) -> Array:
    """``x / abs(x)``, and 1 at zero."""
    x = backend.xp.where(x == 0, 1, x)
    return x / abs(x)


def _column_phases(backend: Backend, a: Array) -> list[Array]:
    """The phase of the largest entry in each column."""
    xp, sizes = backend.xp, abs(a)
    if not a.size:
        return [a]
    # The first of nearly equal entries, so that rounding cannot choose.
    least = (1 - xp.finfo(a.dtype).eps ** 0.5) * xp.max(sizes, axis=0)
    rows = xp.argmax(xp.astype(sizes >= least, xp.int8), axis=0)
    columns = backend.asarray(np.arange(a.shape[1]), a)
    return [phase_of(backend, a[rows, columns])]


def _diagonal_phases(values: Matrix) -> tuple[Matrix]:
    """The same for a diagonal matrix."""
    return polar_form(values)[:1]


def gauged(
    factors: list[SymmetricTensor], fix_phases: bool
) -> list[SymmetricTensor]:
    """Left, middle and perhaps right factors, in the fixed gauge if asked."""
    if not as_flag(fix_phases, "fix_phases"):
        return factors
    left, middle, *right = factors
    kernels, bond = (_column_phases, _diagonal_phases), middle.structure
    phases = wrap(bond, *left.blocks.blockwise(*kernels, [bond.packing]))
    back = dagger(phases)
    if is_traced(middle):  # the tangent need not commute with the phases
        middle = phases @ middle @ back
    return [left @ back, middle, *(phases @ x for x in right)]


# %%
x = from_matrices(
    [Leg(wide, OUT), Leg(bond, IN)],
    {0: [[1, -1], [-2j, 1]], 1: np.ones((4, 1))},
)
one = identity(bond)
fixed, _, undo = gauged([x, one, one], fix_phases=True)
assert np.allclose(fixed.data[:4], [1j, 1, 2, -1]) and fixed @ undo == x
