# %% [markdown]
# # Eigenvalues
#
# A Hamiltonian that commutes with a symmetry can be diagonalised one sector
# at a time, and each level comes out labelled by its quantum numbers:
#
# $$H = VWV^\dagger,\qquad V^\dagger V = 1,$$
#
# with $W$ real and diagonal.
#
# ## Is it really Hermitian?
#
# LAPACK reads one triangle of the matrix and trusts us about the other. Hand
# it something that is not Hermitian, and it returns a perfectly plausible
# spectrum of a different matrix. So we measure the anti-Hermitian part and
# refuse if it is far above rounding. The yardstick is the whole tensor: a
# block that is pure rounding noise must not raise the alarm.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.eigh"
"""The eigendecomposition of a Hermitian map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from tenet.arguments import as_flag
from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array, Matrix
from tenet.ops.linalg.gauge import gauged
from tenet.ops.linalg.lowering import (
    Axes,
    as_bond,
    frame_of,
    framed,
    is_traced,
    lower,
)
from tenet.structure.layout import check_square
from tenet.structure.spaces import GradedSpace
from tenet.tensor import SymmetricTensor, wrap

# %% tags=["export"]
# The anti-Hermitian share of the norm that is put down to rounding.
ROUNDING = {"d": 1e-7, "f": 1e-3}


def lower_hermitian(
    t: SymmetricTensor, axes: Axes, check: bool, name: str
) -> SymmetricTensor:
    """Like `lower`, but the Hermitian part of a square map."""
    check, t = as_flag(check, "check"), lower(t, axes)
    check_square(t.structure, name)
    part, rest = t.blocks.hermitian_part()
    if part.array is t.blocks.array:
        return t
    if check and not is_traced(t) and (error := float(rest)):
        share = error / float(t.blocks.norm())
        if share > ROUNDING[t.dtype.char.lower()]:
            raise ValueError(
                f"{name} needs a Hermitian map, but the anti-Hermitian part "
                f"is {share:.2g} of the norm; use `eig` for a general "
                "map, or take the Hermitian part, as eigh(check=False) does"
            )
    return wrap(t.structure, part)


# %% tags=["export"]
def eigh(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    bond: GradedSpace | None = None,
    check: bool = True,
    fix_phases: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = V @ W @ adjoint(V)`` for a Hermitian map.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`. Both sides must have the same spaces and duals.
    bond : GradedSpace, optional
        Keep the ``bond.degeneracy(c)`` eigenvalues of largest magnitude in
        each sector, largest first, with their signs.
    check : bool
        Refuse a map that is not Hermitian. Unchecked, or under a JAX trace,
        its Hermitian part is diagonalised.
    fix_phases : bool
        Make the largest entry of each eigenvector real and positive.

    Returns
    -------
    W : SymmetricTensor
        Real and diagonal; without `bond`, ascending in each sector. Under a
        JAX trace it has the type of `t`, with no imaginary part.
    V : SymmetricTensor
        The left legs, then the bond (``IN``).

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> h = tenet.from_dense([[0, 1], [1, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eigh(h)[0].to_dense().diagonal()
    array([-1.,  1.])
    """
    t = lower_hermitian(t, axes, check, "eigh")
    frame = frame_of(t.structure, as_bond(bond))
    factors = framed(t, frame, t.blocks.eigh().factors(frame.ranks))
    v, w = gauged(factors, fix_phases)
    return w, v


# %% [markdown]
# The exchange of two spins is $P/2 - 1/4$, where $P$ swaps them, and a swap
# is a transposed identity. That gives the Heisenberg ring in three lines. Its
# 256 states are never formed: the largest matrix has 28 rows.

# %%
from tenet import (
    IN,
    OUT,
    Leg,
    adjoint,
    allclose,
    from_matrices,
    identity,
    norm,
    to_matrices,
    transpose,
)
from tenet.symmetry import SU2, U1, SU2Sector

sites = 8
one = identity([GradedSpace.new(SU2, {SU2Sector(1): 1})] * sites)
ring = -sites / 4 * one
for i in range(sites):
    axes = list(range(2 * sites))
    axes[i], axes[(i + 1) % sites] = (i + 1) % sites, i
    ring = ring + transpose(one, axes) / 2

w, v = eigh(ring)
assert allclose(v @ w @ adjoint(v), ring)
levels = {c.two_j // 2: np.diag(b) for c, b in to_matrices(w).items()}
assert max(map(len, levels.values())) == 28
assert np.isclose(levels[0][0], -3.6510934089)  # the Bethe ansatz value
assert np.allclose(levels[4], sites / 4)  # all spins aligned

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for spin, energies in levels.items():
    ax.hlines(energies, spin - 0.3, spin + 0.3, f"C{spin}")
ax.set(xlabel="total spin", ylabel="energy")
plt.show()

# %% [markdown]
# ## Without Hermiticity
#
# A transfer matrix or a Lindbladian is not Hermitian. It still has
# $TV = VW$, but the eigenvalues may be complex even for a real map, and $V$
# is no isometry. To keep the type of the result independent of the numbers,
# it is always complex.

# %% tags=["export"] module="tenet.ops.linalg.eig"
"""Eigenvalues and eigenvectors of any square map."""


def _eig_block(backend: Backend, a: Array, vectors: bool) -> Sequence[Array]:
    """The eigenvalues of one matrix, and perhaps its eigenvectors."""
    found = backend.xp.linalg.eig(a) if vectors else [backend.eigvals(a)]
    return [x + 0j for x in found]


def _eig_diagonal(d: Matrix, vectors: bool) -> Sequence[Matrix]:
    """The same for a diagonal matrix."""
    return [d + 0j, np.ones_like(d) + 0j] if vectors else [d + 0j]


def _eig(t: SymmetricTensor, vectors: bool) -> list[SymmetricTensor]:
    """W, and perhaps V, of a lowered tensor."""
    check_square(t.structure, "eig" if vectors else "eigvals")
    left, middle, _, _ = frame_of(t.structure)
    packings = middle.packing, left.packing
    found = t.blocks.blockwise(_eig_block, _eig_diagonal, packings, vectors)
    return list(map(wrap, (middle, left), found))


# %% tags=["export"]
def eig(
    t: SymmetricTensor, axes: Axes = None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``T @ V = V @ W`` for the square map ``T = repartition(t, *axes)``.

    Returns ``(W, V)`` on the legs of `eigh`. Both are complex, and the
    eigenvalues are in no particular order. JAX refuses to differentiate
    this; `eigvals` does differentiate.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> t = tenet.from_dense([[0, -1], [1, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.eig(t)[0].to_dense().diagonal()
    array([0.+1.j, 0.-1.j])
    """
    w, v = _eig(lower(t, axes), vectors=True)
    return w, v


def eigvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The W of `eig`, without the eigenvectors."""
    return _eig(lower(t, axes), vectors=False)[0]


# %% [markdown]
# Here is the mistake that the check prevents. The eigenvalues of this map
# are 1 and 2. Its Hermitian part has quite different ones.

# %%
pair = GradedSpace.new(U1, {0: 2})
t = from_matrices([Leg(pair, OUT), Leg(pair, IN)], {0: [[1, 10], [0, 2]]})
with np.testing.assert_raises_regex(ValueError, "use `eig`"):
    eigh(t)
assert eigh(t, check=False)[0].to_dense()[0, 0] < -3

w_general, v_general = eig(t)
assert np.allclose(eigvals(t).to_dense(), np.diag([1, 2]))
assert norm(t @ v_general - v_general @ w_general) < 1e-14

# %% [markdown]
# ## Exercises
#
# 1. Lieb and Mattis proved that the lowest energy of each total spin rises
#    with the spin. Check it, and find the gap of the ring.

# %% tags=["hide-cell"]
lowest = [energies[0] for energies in levels.values()]
assert lowest == sorted(lowest)
assert np.isclose(lowest[1] - lowest[0], 0.5226743)

# %% [markdown]
# 2. Use `bond=` to get the projector onto the ground state. Why does it
#    work here, and when would it not?

# %% tags=["hide-cell"]
# `bond=` keeps the largest magnitude, which here is the lowest energy.
# In general, shift the spectrum below zero first.
_, ground = eigh(ring, bond=GradedSpace.new(SU2, {SU2Sector(0): 1}))
projector = ground @ adjoint(ground)
assert allclose(ring @ projector, levels[0][0] * projector)
