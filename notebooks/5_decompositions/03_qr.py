# %% [markdown]
# # QR, LQ and null spaces
#
# Often we want an isometry and do not care for singular values, as when
# moving the centre of a matrix product state. Then $T = QR$ does the job of
# the SVD in a fraction of the time, on the same bond.
#
# The blocks go to LAPACK unless you ask for one of the kernels from
# [the first part](../1_matrices/01_gram_schmidt.py).

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.qr"
"""QR and LQ."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import numpy as np

from tenet import dense, tiny
from tenet.arguments import as_choice, as_flag
from tenet.backends.protocol import Backend, Kernel
from tenet.blocks.packing import Array, Matrix, Packing
from tenet.blocks.storage import Blocks
from tenet.cache import cached
from tenet.dense.magnitude import polar_form
from tenet.ops.linalg.gauge import phase_of
from tenet.ops.linalg.lowering import (
    Axes,
    frame_of,
    frame_with,
    is_traced,
    lower,
)
from tenet.structure.layout import Structure
from tenet.structure.spaces import space_on
from tenet.tensor import SymmetricTensor, wrap

# %% [markdown]
# Most decompositions follow this chapter's pattern. We write each for one
# matrix, as a *kernel*, with the functions that every array library has in its
# `xp`. We write it once more for a diagonal matrix, where it is nearly always
# trivial. Then `blockwise` applies whichever fits.

# %% tags=["export"]
_METHODS: dict[str, Callable[[Matrix], Sequence[Matrix]]] = {
    "mgs": dense.mgs,
    "hqr": dense.hqr,
    "tiny_mgs": tiny.mgs,
    "tiny_hqr": functools.partial(tiny.hqr, mode="reduced"),
}


def _qr_block(
    backend: Backend, a: Array, method: str, positive: bool
) -> Sequence[Array]:
    """``q, r`` of one matrix."""
    if method != "lapack":
        # The C kernels take no wide matrix; its first columns decide Q.
        q, r = _METHODS[method](a[:, : len(a)])
        return q, np.hstack([r, q.conj().T @ a[:, len(a) :]], dtype=r.dtype)
    if not positive:
        return backend.qr_of(a)
    (q, r), xp = backend.qr_of(a), backend.xp
    # The diagonal is real, so its signs have no derivative.
    diagonal = xp.real(xp.linalg.diagonal(backend.stop_gradient(r)))
    signs = phase_of(backend, diagonal)
    return q * signs, signs[:, None] * r


def _qr_diagonal(d: Matrix, method: str, positive: bool) -> Sequence[Matrix]:
    """The diagonals of ``q, r``, with the signs that LAPACK would choose."""
    q, r = polar_form(d)
    reflected = -np.copysign(1, d.real)  # unless the entry is real already
    signs = 1 if positive else np.where(d.imag == 0, q.real, reflected)
    return q * signs, (r * signs).astype(d.dtype)


def _factors(
    kernels: tuple[Kernel, Kernel],
    t: SymmetricTensor,
    method: str,
    positive: bool,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """The two factors of a lowered tensor, by a full and a diagonal kernel."""
    method = as_choice(method, "method", ["lapack", *_METHODS])
    left, _, right, _ = frame_of(t.structure)
    blocks, packings = t.blocks, (left.packing, right.packing)
    options = method, as_flag(positive, "positive")
    if method == "lapack":
        first, second = blocks.blockwise(*kernels, packings, *options)
        return wrap(left, first), wrap(right, second)
    if is_traced(t):
        raise ValueError(f"method={method!r} cannot run inside JAX")
    host = Blocks(blocks.packing, blocks.backend.to_host(t.data))
    found = host.blockwise(*kernels, packings, *options)
    first, second = (blocks.store_vectors(x.packing, x.array) for x in found)
    return wrap(left, first), wrap(right, second)


# %% tags=["export"]
def qr(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    method: str = "lapack",
    positive: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = Q @ R``, with Q isometric.

    Parameters
    ----------
    t : SymmetricTensor
    axes : (left, right), optional
        As in `svd`, whose bond and legs the factors have.
    method : {"lapack", "mgs", "hqr", "tiny_mgs", "tiny_hqr"}
        The kernel: LAPACK, `tenet.dense`'s, or `tenet.tiny`'s, which take
        real tensors and return float32. Only LAPACK runs under JAX.
    positive : bool
        Make R's diagonal real and non-negative, which for full rank makes
        the factors unique. The methods other than LAPACK always do.

    Returns
    -------
    Q : SymmetricTensor
    R : SymmetricTensor
        Upper triangular in each sector.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2, 1: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
    >>> q, r = tenet.linalg.qr(t)
    >>> tenet.allclose(q @ r, t)
    True
    """
    return _factors(
        (_qr_block, _qr_diagonal), lower(t, axes), method, positive
    )


# %% [markdown]
# The mirror image needs no new algorithm. If $B^T = QR$, then $B = R^T Q^T$
# is a lower triangle times a matrix with orthonormal rows.


# %% tags=["export"]
def _lq_block(
    backend: Backend, a: Array, method: str, positive: bool
) -> Sequence[Array]:
    """``l, q`` of one matrix."""
    q, r = _qr_block(backend, a.T, method, positive)
    return r.T, q.T


def _lq_diagonal(d: Matrix, method: str, positive: bool) -> Sequence[Matrix]:
    """The diagonals of ``l, q``."""
    return _qr_diagonal(d, method, positive)[::-1]


def lq(
    t: SymmetricTensor,
    axes: Axes = None,
    *,
    method: str = "lapack",
    positive: bool = False,
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """``repartition(t, *axes) = L @ Q``: the mirror image of `qr`.

    L is lower triangular in each sector, and ``Q @ adjoint(Q)`` is the
    identity on the bond.
    """
    return _factors(
        (_lq_block, _lq_diagonal), lower(t, axes), method, positive
    )


# %%
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    adjoint,
    allclose,
    identity,
    norm,
    repartition,
    to_matrices,
)
from tenet.symmetry import U1

bond, site = (
    GradedSpace.new(U1, {-1: 2, 0: 3, 1: 2}),
    GradedSpace.new(U1, {0: 1, 1: 1}),
)
a = SymmetricTensor.random(
    [Leg(bond, OUT), Leg(site, OUT), Leg(bond, IN)], 0, complex
)

q, r = qr(a)
assert allclose(q @ r, a) and allclose(adjoint(q) @ q, identity(q.domain))
assert all(np.array_equal(b, np.triu(b)) for b in to_matrices(r).values())

ell, right = lq(a, ([0], [2, 1]))
assert allclose(ell @ right, repartition(a, [0], [2, 1]))
assert allclose(right @ adjoint(right), identity(right.codomain))

# %% [markdown]
# Any phase can move from a row of $R$ to a column of $Q$. Asking for a
# positive diagonal removes that freedom, and then all five kernels must give
# the same factors, the C ones to single precision.

# %%
real = SymmetricTensor.random(a.legs, seed=1)
unique, _ = qr(real, positive=True)
for method in _METHODS:
    assert allclose(qr(real, method=method, positive=True)[0], unique)

# %% [markdown]
# ## What the isometry leaves out
#
# A tall $Q$ spans only part of the codomain. The rest is the **left null
# space** $N$, with $N^\dagger T = 0$. In a variational method these are the
# directions in which a tensor can really change.
#
# Completing $Q$ to a unitary gives $N$ as the last $m - n$ columns. A sector
# that the domain lacks altogether has $n = 0$: it has no block in $T$, and
# all of it belongs to $N$. Empty matrices take care of that.

# %% tags=["export"] module="tenet.ops.linalg.null_space"
"""The orthogonal complements of a map's two sides."""


def _left_block(backend: Backend, a: Array) -> list[Array]:
    """The columns that complete Q."""
    rows, cols = a.shape
    if rows <= cols:
        return [a[:, :0]]
    return [backend.qr_of(a, complete=True)[0][:, cols:]]


def _right_block(backend: Backend, a: Array) -> list[Array]:
    """The rows that complete the Q of an LQ."""
    return [_left_block(backend, a.T)[0].T]


@cached(most=256)
def _null_layout(
    structure: Structure, left: bool
) -> tuple[Structure, Packing]:
    """The structure of N, and the map's packing over all of N's sectors."""
    labels = (structure.rows if left else structure.cols).coupled
    packing = structure.packing_over(labels)
    excess = [max(0, m - n if left else n - m) for m, n in packing.shapes]
    if not any(excess):
        name, other = ("left", "right") if left else ("right", "left")
        raise ValueError(
            f"the shapes guarantee no {name} null space: the (rows, cols) of "
            f"the sectors are {dict(zip(labels.sectors, packing.shapes))}. "
            f"Did you mean {other}_null? The null vectors of a rank-deficient "
            "block are those of the zero values in `svd`"
        )
    frame = frame_with(structure, space_on(labels, excess))
    return frame.left if left else frame.right, packing


def _null_space(t: SymmetricTensor, left: bool) -> SymmetricTensor:
    """The N on one side of a lowered tensor."""
    structure, packing = _null_layout(t.structure, left)
    kernel = _left_block if left else _right_block
    (flat,) = t.blocks.backend.blockwise(kernel, (t.data,), (packing,))
    return wrap(structure, Blocks(structure.packing, flat))


# %% tags=["export"]
def left_null(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """An isometry N with ``adjoint(N) @ repartition(t, *axes) = 0``.

    Its legs are the left legs and a bond with degeneracy ``rows - cols``
    wherever that is positive. So this is the null space that the *shapes*
    guarantee; a rank-deficient block has a larger one.

    Raises
    ------
    ValueError
        If no sector has more rows than columns.

    Examples
    --------
    >>> v, w = GradedSpace.new(U1, {0: 2, 1: 3}), GradedSpace.new(U1, {0: 1})
    >>> t = SymmetricTensor.random([Leg(v, OUT), Leg(w, IN)], seed=0)
    >>> tenet.linalg.left_null(t).legs[-1].space
    GradedSpace(U1, {0: 1, 1: 3})
    """
    return _null_space(lower(t, axes), left=True)


def right_null(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The mirror of `left_null`: ``repartition(t, *axes) @ adjoint(N) = 0``.

    N has orthonormal rows. Its legs are the bond and the right legs.
    """
    return _null_space(lower(t, axes), left=False)


# %% [markdown]
# Together, $Q$ and $N$ resolve the identity. Note the charge 2 in the bond
# of $N$, which `a` itself never reaches.

# %%
n = left_null(a)
assert norm(adjoint(n) @ a) < 1e-14
assert allclose(q @ adjoint(q) + n @ adjoint(n), identity(a.codomain))
assert n.legs[-1].space.degeneracy(2) == 2
with np.testing.assert_raises_regex(ValueError, "Did you mean left_null"):
    right_null(a)

# %% [markdown]
# ## Exercises
#
# 1. Show that `r` has the same singular values as `a`.

# %% tags=["hide-cell"]
from tenet.ops.linalg.svd import svd

assert allclose(svd(r)[1], svd(a)[1])  # an isometry preserves lengths

# %% [markdown]
# 2. How are `right_null(adjoint(a))` and `left_null(a)` related?

# %% tags=["hide-cell"]
# They span the same space, so their projectors agree; their bases need not.
m = right_null(adjoint(a))
assert allclose(adjoint(m) @ m, n @ adjoint(n))
