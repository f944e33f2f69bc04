# %% [markdown]
# # To dense arrays and back
#
# No algorithm in this book goes through a dense array. But that is how we
# write Hamiltonians down, and it is the independent truth against which we
# test. So let us spell out
#
# $$T = \sum_{f,g} t_{fg}\otimes X_f X_g^\dagger .$$
#
# For a group, $X_f$ is a chain of Clebsch-Gordan tensors, one per vertex. A
# dual leg needs one more matrix. Its dense axis carries the conjugate of a
# representation $a$, which is equivalent to the sector $\bar a$ but not
# equal to it. The change of basis is the singlet of $a\otimes\bar a$, read as
# a matrix; for spin one half, $\begin{pmatrix}0&1\\-1&0\end{pmatrix}$.

# %% tags=["export", "hide-input"] module="tenet.structure.expansion"
"""The plan that expands blocks into a dense array."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike

from tenet import limits
from tenet.arguments import as_tolerance
from tenet.backends.registry import as_array, backend_of, dtype_of
from tenet.blocks.packing import Array, Indices, Matrix
from tenet.blocks.plans import Boxes, Plan, SparseMap
from tenet.blocks.storage import Blocks
from tenet.cache import cached, cached_arrays
from tenet.ops.arithmetic import weighted
from tenet.structure.layout import Structure, as_structure, boxes_of, pairs_of
from tenet.structure.legs import Leg
from tenet.structure.tables import distinct
from tenet.structure.trees import Forest
from tenet.symmetry.protocol import Sector
from tenet.tensor import Legs, SymmetricTensor, check_tensor, wrap


# %% tags=["export"]
def _isometry_of(forest: Forest, index: int) -> Matrix:
    """One tree as an array: an axis per leg, then the coupled sector."""
    provider, tree = forest.provider, forest.trees[index]
    x, total = np.ones(1), provider.unit
    for leg, b in enumerate(tree.uncoupled):
        c = forest.names[forest.lines[index, leg]]
        vertex = provider.clebsch_gordan(total, b, c)
        vertex = vertex[..., forest.vertices[index, leg]]
        if forest.legs[leg][1]:
            cup = provider.clebsch_gordan(provider.dual(b), b, provider.unit)
            vertex = math.sqrt(len(cup)) * cup[:, :, 0, 0].conj() @ vertex
        x, total = np.tensordot(x, vertex, 1), c
    return x


# %% [markdown]
# Fix one state of each leg's multiplet. What remains of the dense array is
# a box over the degeneracies, with the same shape as a block. Each block
# adds a multiple of itself to some of those boxes, so the conversion is a
# [mixing](../2_blocks/05_plans.py), and its weights are the non-zero entries
# of $X_f X_g^\dagger$. For charges they are all 1.


# %% tags=["export"]
def _nonzeros(
    forest: Forest, c: Sector
) -> tuple[Indices, Indices, scipy.sparse.csr_array]:
    """The trees that end in `c`, as one sparse matrix.

    Returns each row's tree (counted within `c`) and its state on each leg.
    """
    place = forest.coupled.position[c]
    states, rows = [], []
    for tree in range(forest.counts[place]):
        x = _isometry_of(forest, forest.starts[place] + tree)
        used = np.abs(x).max(axis=-1) > 1e-15
        states.append(np.argwhere(used))
        rows.append(scipy.sparse.csr_array(x[used]))
    trees = np.arange(len(states)).repeat([len(each) for each in states])
    return trees, np.concatenate(states), scipy.sparse.vstack(rows)


class Expansion(NamedTuple):
    """Blocks mixed into dense boxes, and each box's sectors and states."""

    mixing: SparseMap
    choices: Indices
    states: Indices


@cached_arrays()
def _expansion_of(rows: Forest, cols: Forest) -> Expansion:
    """What the expansion takes from the sectors alone."""
    pairs = pairs_of(rows, cols)
    blocks = np.arange(len(pairs.sector))
    if rows.provider.abelian or not blocks.size:
        mixing = SparseMap(blocks, blocks)
        return Expansion(mixing, pairs.choices, 0 * pairs.choices)
    links = []
    for first in np.flatnonzero(np.diff(pairs.sector, prepend=-1)):
        c = rows.trees[pairs.row[first]].coupled
        (f, above, x), (g, below, y) = _nonzeros(rows, c), _nonzeros(cols, c)
        product = (x @ y.conj().T).tocoo()
        i, j = product.coords
        width = cols.counts[cols.coupled.position[c]]
        states = np.hstack([above[i], below[j]])
        links.append((first + f[i] * width + g[j], states, product.data))
    sources, states, weights = map(np.concatenate, zip(*links))
    boxes, targets = distinct(np.hstack([pairs.choices[sources], states]))
    mixing = SparseMap(sources, targets, weights)
    return Expansion(mixing, *np.hsplit(boxes, 2))


@cached(most=256)
def dense_shape(structure: Structure) -> tuple[int, ...]:
    """The shape of the dense array; raise if there can be none."""
    provider = structure.provider
    provider.clebsch_gordan(*[provider.unit] * 3)  # anyons are refused here
    shape = tuple(int(leg.space.dim) for leg in structure.legs)
    limits.check_limit(math.prod(shape), "MAX_ENTRIES", "dense entries")
    return shape


@cached_arrays()
def dense_plan(structure: Structure, backwards: bool) -> Plan:
    """From the buffer to the flat dense array, or the adjoint of that."""
    shape = dense_shape(structure)
    mixing, choices, states = _expansion_of(
        structure.rows.forest, structure.cols.forest
    )
    offsets = np.zeros(len(choices), np.intp)
    dims, strides = np.empty_like(choices), np.empty_like(choices)
    for column, axis in enumerate(structure.out_axes + structure.in_axes):
        space, step = structure.legs[axis].space, math.prod(shape[axis + 1 :])
        m, d = np.array([space.degeneracies, space.labels.qdims], np.intp)
        chosen = choices[:, column]
        starts = np.cumsum(m * d) - m * d
        offsets += step * (starts[chosen] + states[:, column])
        dims[:, column], strides[:, column] = m[chosen], step * d[chosen]
    dense = Boxes(math.prod(shape), offsets, dims, strides)
    if backwards:
        links = mixing.targets, mixing.sources, mixing.weights.conj()
        return Plan(dense, boxes_of(structure), SparseMap(*links))
    return Plan(boxes_of(structure), dense, mixing)


# %% [markdown]
# Going back is the adjoint map, divided by $d_c$. On its own that would
# *project* any array onto the symmetric ones, and a Hamiltonian with a
# wrong sign would quietly become another Hamiltonian. So we expand the
# result again, and insist on getting the input back.

# %% tags=["export"] module="tenet.ops.convert"
"""Conversion to and from dense arrays."""


def to_dense(t: SymmetricTensor) -> Array:
    """The tensor as an ordinary array, with one axis per leg.

    Fermions are expanded as if they were bosons. Anyons have no dense
    form, and raise `CapabilityError`.
    """
    check_tensor(t)
    backend, plan = t.blocks.backend, dense_plan(t.structure, False)
    flat = backend.move(t.data, plan)
    return backend.xp.reshape(flat, dense_shape(t.structure))


def from_dense(
    array: ArrayLike, legs: Legs, rtol: float | None = None
) -> SymmetricTensor:
    """The tensor whose dense form is `array`.

    Parameters
    ----------
    array : array_like
        One axis per leg, ordered as `GradedSpace` describes.
    legs : sequence of Leg
    rtol : float, optional
        The share of the norm that may break the symmetry. By default 2e-12,
        or 6e-6 in single precision.

    Raises
    ------
    ValueError
        If the array is not finite or not symmetric. Under a JAX trace,
        where nothing can be raised, the result is NaN.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> tenet.from_dense([[1, 0], [0, 2]], [Leg(v, OUT), Leg(v, IN)]).data
    array([1., 2.])
    """
    structure, dense = as_structure(legs), as_array(array)
    if dense.shape != (shape := dense_shape(structure)):
        raise ValueError(f"these legs have shape {shape}, not {dense.shape}")
    if rtol is None:
        rtol = float(np.finfo(dtype_of(dense)).eps) ** 0.75
    rtol, backend = as_tolerance(rtol, "rtol"), backend_of(dense)
    flat = backend.xp.reshape(dense, (-1,))
    with np.errstate(invalid="ignore"):
        data = backend.move(flat, dense_plan(structure, True))
        t = weighted(wrap(structure, Blocks(structure.packing, data)), -1.0)
        again = backend.move(t.data, dense_plan(structure, False))
        error, size = backend.norm(again - flat), backend.norm(flat)
    if backend.is_traced(error):
        data = backend.xp.where(error <= rtol * size, t.data, np.nan)
        return wrap(structure, t.blocks.with_array(data))
    error, size = float(error), float(size)
    if not error < np.inf:
        raise ValueError("the array holds NaN or Inf: a violation of size nan")
    if error > rtol * size:
        raise ValueError(
            f"the array is not symmetric on these legs: the violation has "
            f"norm {error:.3g}, which is {error / size:.3g} of the array's. "
            "Check the sides, the duals and the order of the sectors"
        )
    return t


# %% [markdown]
# The exchange $\mathbf S_1\cdot\mathbf S_2$ converts, and its two stored
# numbers are the singlet and triplet energies. $S^z_1 S^z_2$ alone does not.

# %%
from tenet.structure.legs import IN, OUT
from tenet.structure.spaces import GradedSpace
from tenet.symmetry import SU2, U1, SU2Sector

s = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]) / 2
terms = np.einsum("xac,xbd->xabcd", s, s).real
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
legs = [Leg(spin, OUT)] * 2 + [Leg(spin, IN)] * 2

assert np.allclose(from_dense(terms.sum(axis=0), legs).data, [-0.75, 0.25])
with np.testing.assert_raises_regex(ValueError, "0.816 of the array"):
    from_dense(terms[2], legs)

# %% [markdown]
# Conversely, any tensor's dense form is invariant. We rotate every leg of a
# random one, conjugating the rotation where the arrow enters.

# %%
import scipy.linalg

v = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(1): 3})
t = SymmetricTensor.random(
    [Leg(v, OUT), Leg(v, IN), Leg(v, OUT, dual=True)], 0
)
turn = scipy.linalg.expm(1j * np.tensordot([0.3, -1.1, 0.7], s, 1))
g = scipy.linalg.block_diag(1, 1, turn, turn, turn)
dense = to_dense(t)
turned = np.einsum("ai,bj,ck,ijk->abc", g, g.conj(), g.conj(), dense)
assert np.allclose(turned, dense)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(7, 1.5), layout="constrained")
ax.imshow(dense.reshape(8, 64), cmap="RdBu", vmin=-2, vmax=2)
ax.set(title=f"{dense.size} dense entries from {t.data.size} numbers")
ax.set(xticks=[], yticks=[])
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. $S^z_1 S^z_2$ does have a $U(1)$ symmetry. Convert it.

# %% tags=["hide-cell"]
# Sectors ascend, so the basis is (down, up); this term does not mind.
site = GradedSpace.new(U1, {-1: 1, 1: 1})
zz = from_dense(terms[2], [Leg(site, OUT)] * 2 + [Leg(site, IN)] * 2)
assert zz.structure.packing.shapes == ((1, 1), (2, 2), (1, 1))

# %% [markdown]
# 2. What is the only symmetric tensor with three `OUT` legs of spin 1?

# %% tags=["hide-cell"]
vector = GradedSpace.new(SU2, {SU2Sector(2): 1})
triple = to_dense(SymmetricTensor([Leg(vector, OUT)] * 3, [1]))
# It is totally antisymmetric: the triple product.
assert np.allclose(triple, -triple.swapaxes(0, 1))
assert np.allclose(triple, -triple.swapaxes(1, 2))
