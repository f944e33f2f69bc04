# %% [markdown]
# # SU(N)
#
# Three colours of quark, or the $N$ nuclear spin states of a cold atom, have
# the symmetry $SU(N)$. Its multiplets are large, so the savings are too. But
# two things that made spin easy are gone. There is no handy formula for the
# coefficients, and a sector can occur *twice* in a product:
#
# $$8\otimes8 = 1\oplus8\oplus8\oplus10\oplus\overline{10}\oplus27 .$$
#
# So we compute the coefficients, by linear algebra. That leaves choices
# open, a sign here and a rotation of the two octets there, and the numbers
# in a tensor mean nothing without them. A tensor saved today must mean the
# same on another machine next year. We will therefore fix every choice by a
# rule about integers, and leave none to rounding.
#
# ## The states of a multiplet
#
# A sector is a Young diagram of up to $N-1$ rows. Its **Dynkin labels** say
# by how much each row exceeds the next; for $SU(2)$ the one label is $2j$.
#
# Seen by the subgroup that mixes only the first $N-1$ colours, a diagram
# splits into all those whose row lengths lie *between* its own, once each.
# Repeat this down to one colour, and a single state is left. The record of
# the descent is the state's **Gelfand-Tsetlin pattern**:
#
# ```text
#     2   1   0       the octet of SU(3)
#       2   0         its isospin triplet
#         1           the middle state of the triplet
# ```
#
# We list the patterns in descending order, read row by row from the top.

# %% tags=["export", "hide-input"] module="tenet.symmetry.gelfand_tsetlin"
"""The irreps of SU(N) in the Gelfand-Tsetlin basis."""

from __future__ import annotations

import functools
import itertools
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import scipy.sparse

from tenet import limits
from tenet.arguments import as_integer
from tenet.blocks.packing import Indices, Matrix, ragged
from tenet.cache import cached, cached_arrays
from tenet.symmetry.protocol import Sector, Symmetry

# %% tags=["export"]
Dynkin: TypeAlias = tuple[int, ...]


def _row_lengths(dynkin: Dynkin) -> list[int]:
    """The N rows of the Young diagram, of which the last is empty."""
    return [sum(dynkin[row:]) for row in range(len(dynkin) + 1)]


@cached(most=2**14)
def dimension(dynkin: Dynkin) -> int:
    """The number of states, by Weyl's formula."""
    rows = _row_lengths(dynkin)
    pairs = list(itertools.combinations(range(len(rows)), 2))
    gaps = math.prod(rows[i] - rows[j] + j - i for i, j in pairs)
    return gaps // math.prod(j - i for i, j in pairs)


def _patterns_of(dynkin: Dynkin) -> Indices:
    """Axes state, k, i: entry i of the row of length k, padded with zeros."""
    what = f"states of the irrep {dynkin}"
    limits.check_limit(dimension(dynkin), "MAX_PATTERNS", what)
    n = len(dynkin) + 1
    patterns = np.zeros((1, n + 1, n), np.intp)
    patterns[0, n] = _row_lengths(dynkin)
    for k in range(n - 1, 0, -1):
        for i in range(k):
            high, low = patterns[:, k + 1, i], patterns[:, k + 1, i + 1]
            parent, drop = ragged(high - low + 1)
            if drop.any():
                patterns = patterns[parent]
            patterns[:, k, i] = high[parent] - drop
    return patterns


# %%
assert len(_patterns_of((1, 1))) == dimension((1, 1)) == 8
assert len(_patterns_of((2, 0, 1))) == dimension((2, 0, 1)) == 36
assert _patterns_of((1, 1))[3, :0:-1].tolist() == [
    [2, 1, 0],
    [2, 0, 0],
    [1, 0, 0],
]

# %% [markdown]
# In place of $S^+$ there are $N-1$ **raising operators**. $E_k$ turns colour
# $k+1$ into colour $k$, by adding 1 to some entry $m_{ki}$ in the row of
# length $k$. With $l_{ki} = m_{ki} - i$, the amplitude is the positive root
# of
#
# $$-\frac{\prod_j (l_{k+1,j} - l_{ki})\,\prod_j (l_{k-1,j} - l_{ki} - 1)}
# {\prod_{j\ne i}(l_{kj} - l_{ki})(l_{kj} - l_{ki} - 1)} .$$
#
# Taking it positive fixes the sign of every state. Adding 1 to an entry
# keeps patterns in their order, so the states that can be raised and those
# that can be lowered pair up without any search.


# %% tags=["export"]
def _raise_entry(patterns: Indices, k: int, i: int) -> tuple[Indices, Matrix]:
    """Each state's image with entry (k, i) raised, and the amplitude."""
    above, row, below = (patterns[:, k + step] for step in (1, 0, -1))
    ceiling = np.minimum(above[:, i], below[:, i - 1]) if i else above[:, 0]
    rises = row[:, i] < ceiling
    falls = row[:, i] > np.maximum(above[:, i + 1], below[:, i])
    shifted = patterns[rises, k - 1 : k + 2] - np.arange(float(row.shape[1]))
    gaps = shifted - shifted[:, 1:2, i : i + 1]
    beside = np.delete(gaps[:, 1, :k], i, axis=1)
    square = gaps[:, 2, : k + 1].prod(1) * (gaps[:, 0, : k - 1] - 1).prod(1)
    images, amplitudes = np.zeros(len(row), np.intp), np.zeros(len(row))
    images[rises] = np.flatnonzero(falls)
    amplitudes[rises] = np.sqrt(-square / (beside * (beside - 1)).prod(1))
    return images, amplitudes


# %% [markdown]
# A state's **weight** generalises $2m$: the count of each colour, less that
# of the next. State 0 has the highest weight, equal to the Dynkin labels,
# and we call it the *top*. The *depth* of a state is the number of raisings
# that take it there.


# %% tags=["export"]
def weight_code(weights: Indices | Dynkin) -> Indices:
    """One integer per weight, which adds as weights do.

    It may wrap around. A collision would only let in entries that are zero.
    """
    return weights @ 1_000_003 ** np.arange(np.shape(weights)[-1])


# %% [markdown]
# An `Irrep` keeps all that we know of the states in tables.


# %% tags=["export"]
class Irrep:
    """The states of one irrep, with one row each in every table.

    Attributes
    ----------
    weights, codes, depths : ndarray
    places : ndarray
        The position of a state among those of its weight, below `width`.
    least_labels : ndarray
        The least Dynkin labels of a diagram that the state can be added to.
    images, amplitudes : ndarray
        A column for each way to raise, by the operator that `roots` names.
    """

    def __init__(self, dynkin: Dynkin) -> None:
        """Work out every table from the Gelfand-Tsetlin patterns."""
        patterns, n = _patterns_of(dynkin), len(dynkin) + 1
        self.dim = len(patterns)
        boxes = np.diff(patterns, axis=1)  # of each colour, in each row
        so_far = boxes.cumsum(axis=2)
        lead = so_far[:, 1:] - (so_far - boxes)[:, :-1]
        self.least_labels = lead.max(axis=2)
        self.weights: Indices = -np.diff(so_far[:, :, -1])
        self.depths = (patterns[0] - patterns).sum(axis=(1, 2))
        self.codes = weight_code(self.weights)
        self.by_code = self.codes.argsort(kind="stable")
        first = self.codes[self.by_code].searchsorted(self.codes)
        self.places = self.by_code.argsort() - first
        self.width = int(self.places.max()) + 1
        entries = [(k, i) for k in range(1, n) for i in range(k)]
        raised = [_raise_entry(patterns, k, i) for k, i in entries]
        self.images, self.amplitudes = map(np.column_stack, zip(*raised))
        self.roots = np.array([k - 1 for k, _ in entries])
        self.nbytes = 2 * self.images.nbytes + 6 * self.weights.nbytes

    def with_codes(self, codes: Indices) -> tuple[Indices, Indices]:
        """All pairs of a position in `codes` and a state with that code."""
        ordered = self.codes[self.by_code]
        first = ordered.searchsorted(codes)
        which, place = ragged(ordered.searchsorted(codes, "right") - first)
        return which, self.by_code[first[which] + place]


irrep_of = cached_arrays()(Irrep)

# %% [markdown]
# These matrices must obey the group's algebra: $[E_k, E_l^T]$ vanishes
# unless $k = l$, and then it measures the weight.


# %%
def raisers(dynkin: Dynkin) -> Matrix:
    x = irrep_of(dynkin)
    matrices = np.zeros((len(dynkin), x.dim, x.dim))
    states = np.arange(x.dim)[:, None]
    np.add.at(matrices, (x.roots, x.images, states), x.amplitudes)
    return matrices


e, weights = raisers((2, 0, 1)), irrep_of((2, 0, 1)).weights
for k, m in np.ndindex(3, 3):
    commutator = e[k] @ e[m].T - e[m].T @ e[k]
    assert np.allclose(commutator, np.diag(weights[:, k]) * (k == m))

# %% [markdown]
# For $SU(3)$ the weights lie in a plane. Unlike values of $m$, they repeat:
# the count grows by one with each hexagonal shell.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, axes = plt.subplots(
    1, 3, figsize=(7, 2.6), layout="constrained", sharex=True, sharey=True
)
for ax, dynkin, most in zip(axes, [(1, 1), (3, 0), (2, 2)], [2, 1, 3]):
    spots = Counter(map(tuple, irrep_of(dynkin).weights.tolist()))
    assert max(spots.values()) == most
    for (p, q), count in spots.items():
        x, y = p / 2, (p + 2 * q) / 12**0.5
        ax.plot(x, y, "o", ms=15, color=f"C{count - 1}", alpha=0.4)
        ax.text(x, y, count, ha="center", va="center")
    ax.set(title=f"{dimension(dynkin)} = {dynkin}", aspect="equal")
    ax.margins(0.1)
    ax.axis("off")
plt.show()

# %% [markdown]
# ## Fusion
#
# A pattern is also a filling of the diagram with colours: the row of length
# $k$ is the shape that the first $k$ colours take up. The
# **Littlewood-Richardson rule** reads a filling of $b$ row by row, from the
# right, and adds a box to row $k$ of $a$ for each colour $k$. If $a$ is a
# diagram all along, the filling *fits*, and stands for one copy of the
# diagram $c$ that results. `least_labels` has done the reading in advance.


# %% tags=["export"]
def fitting(a: Dynkin, b: Dynkin) -> tuple[Indices, Indices]:
    """The states of `b` that fit `a`, and the irrep that each yields."""
    y = irrep_of(b)
    states = np.flatnonzero((y.least_labels <= a).all(axis=1))
    return states, y.weights[states] + np.array(a, np.intp)


# %%
_, outcomes = fitting((1, 1), (1, 1))
sizes = sorted(dimension(tuple(c)) for c in outcomes.tolist())
assert sizes == [1, 8, 8, 10, 10, 27]

# %% [markdown]
# ## The top of each copy
#
# A copy of $c$ in $a\otimes b$ begins with a vector of weight $c$ that no
# $E_k$ can raise. These vectors are the null space of
# $G = \sum_k E_k^TE_k$, and the fusion rule has told us its dimension. We
# find it by inverse iteration on the few product states of that weight.
#
# Now the choice of basis. Each copy came from one fitting state $p_\mu$ of
# $b$, and we ask that the matrix
#
# $$\langle\,\text{top of } a,\ p_\mu \mid \text{top of copy } \nu\,\rangle$$
#
# be lower triangular with a positive diagonal. One QR decomposition
# achieves this from any basis, and the result is unique. No rounding error
# can choose another pivot, as it could in a search for the first non-zero
# entry. For $SU(2)$ this is the rule of Condon and Shortley. The diagonal
# does shrink as diagrams grow long, and we stop before its sign is in doubt.

# %% tags=["export"] module="tenet.symmetry.coupling"
"""Clebsch-Gordan coefficients of SU(N), in a canonical gauge."""

SMALLEST_PIVOT = 1e-8  # rounding could turn the sign of one much smaller


def _raising(
    a: Dynkin, b: Dynkin, states: Indices, above: Indices | None = None
) -> scipy.sparse.csc_array:
    """The raising operators on some states of ``a ⊗ b``, stacked.

    There is a row for each state of `above` and, within that, each
    operator. By default `above` holds just the states that are reached.
    """
    x, y = irrep_of(a), irrep_of(b)
    i, j = np.divmod(states, y.dim)
    amplitudes = np.hstack([x.amplitudes[i], y.amplitudes[j]])
    on_a = x.images[i] * y.dim + j[:, None]
    images = np.hstack([on_a, y.images[j] + y.dim * i[:, None]])
    used = amplitudes > 0
    above = np.unique(images[used]) if above is None else above
    roots = x.roots[used.nonzero()[1] % len(x.roots)]
    rows = above.searchsorted(images[used]) * len(a) + roots
    starts = np.append(0, used.sum(axis=1).cumsum())
    shape = len(above) * len(a), len(states)
    return scipy.sparse.csc_array((amplitudes[used], rows, starts), shape)


def null_space(operator: scipy.sparse.csc_array, guess: Matrix) -> Matrix:
    """An orthonormal basis of a null space as large as `guess`."""
    gram = (operator.T @ operator).tocsc()
    diagonal = gram.diagonal()
    gram.setdiag(diagonal + 1e-12 * diagonal.max())
    factors = scipy.sparse.linalg.splu(gram, "MMD_AT_PLUS_A", 0)
    for _ in range(3):
        guess = np.linalg.qr(factors.solve(guess))[0]
    return guess


# %% [markdown]
# `tops_of` lists the product states of weight $c$, finds the null space among
# them, and fixes its basis.


# %% tags=["export"]
class Tops(NamedTuple):
    """``values[n, copy]`` is the amplitude of ``(first[n], second[n])``."""

    first: Indices
    second: Indices
    values: Matrix


@cached_arrays()
def tops_of(a: Dynkin, b: Dynkin, c: Dynkin) -> Tops:
    """The state of highest weight in each copy of `c` in ``a ⊗ b``."""
    x, y = irrep_of(a), irrep_of(b)
    first, second = y.with_codes(weight_code(c) - x.codes)
    states = first * y.dim + second
    fits, outcomes = fitting(a, b)
    pivots = states.searchsorted(fits[(outcomes == c).all(axis=1)])
    basis = np.equal.outer(np.arange(len(states)), pivots).astype(float)
    if len(states) > len(pivots):
        basis = null_space(_raising(a, b, states), basis)
    q, r = np.linalg.qr(basis[pivots].T)
    if not np.abs(r.diagonal()).min() > SMALLEST_PIVOT:
        raise ValueError(
            f"the irreps {a} and {b} are too long for double precision to "
            f"fix the signs of their product {c}"
        )
    return Tops(first, second, basis @ q * np.sign(r.diagonal()))


# %%
first, second, values = tops_of((1, 1), (1, 1), (1, 1))
assert np.allclose(values.T @ values, np.eye(2))
corner = values[first == 0]
assert np.isclose(corner[0, 1], 0) and (corner.diagonal() > 0).all()

# %% [markdown]
# ## Down the ladder
#
# The other states follow one depth at a time. Let $X$ hold the states found
# last and $Y$ the next ones, and write $E_k$ for the product's operators
# and $e_k$ for those of $c$. Lowering must agree on both sides, and so must
# raising:
#
# $$Y e_k^T = E_k^T X, \qquad E_k Y = X e_k .$$
#
# The textbook solves the first equation alone, and that is unstable. A
# rounding error that points into a larger multiplet is lowered with larger
# amplitudes, so it gains some factor $\rho$ at every rung. The second
# equation alone would multiply it by $1/\rho$, but favour the smaller
# multiplets instead. Solve *both*, by least squares, and the factor is
# $2\rho/(1+\rho^2)\le1$. With $g = \sum_k e_k^Te_k$, the normal equations
# are
#
# $$G\,Y + Y g = 2\sum_k E_k^T X e_k .$$
#
# The textbook's answer is an excellent first guess, and conjugate gradients
# repair it in a few steps. The states at one depth are a *rung* of the ladder.


# %% tags=["export"]
class Rung:
    """The states of ``a ⊗ b`` at one depth, and the way up from them."""

    def __init__(self, a: Dynkin, b: Dynkin, depth: int) -> None:
        """Find the states, and the operators `up` from and `down` to them."""
        depths = np.add.outer(irrep_of(a).depths, irrep_of(b).depths)
        self.states = np.flatnonzero(depths == depth)
        above = np.flatnonzero(depths == depth - 1)
        self.up = _raising(a, b, self.states, above)
        self.down = self.up.T
        self.nbytes = 2 * (self.states.nbytes + self.up.data.nbytes)


rung_of = cached_arrays()(Rung)


def _descend(x: Matrix, product: Rung, irrep: Rung) -> Matrix:
    """The next depth's coefficients; axes product state, copy, state."""
    e, (above, copies, width) = irrep.up.toarray(), x.shape
    g, shape = e.T @ e, (len(product.states), copies, len(irrep.states))
    raised = x.reshape(-1, width) @ e.reshape(width, -1)
    raised = raised.reshape(above, copies, -1, len(g)).swapaxes(1, 2)
    lowered = product.down @ raised.reshape(-1, copies * len(g))

    def normal(y: Matrix) -> Matrix:
        """The left side of the normal equations, ``G Y + Y g``."""
        left: Matrix = product.down @ (product.up @ y.reshape(lowered.shape))
        left += (y.reshape(-1, len(g)) @ g).reshape(left.shape)
        return left.ravel()

    guess = lowered.reshape(-1, len(g)) @ np.linalg.inv(g)
    square = guess.size, guess.size
    operator = scipy.sparse.linalg.LinearOperator(square, normal, dtype=float)
    y, failed = scipy.sparse.linalg.cg(
        operator, 2 * lowered.ravel(), guess.ravel(), rtol=1e-15, maxiter=9999
    )
    if failed:
        raise np.linalg.LinAlgError("SU(N) coefficients did not converge")
    return np.reshape(y, shape)


# %% [markdown]
# The whole ladder, from the top down, gives every coefficient of $c$.


# %% tags=["export"]
class Coupling:
    """A sparse `matrix` from the states of c to (copy, state of a ⊗ b)."""

    def __init__(self, a: Dynkin, b: Dynkin, c: Dynkin) -> None:
        """Start at the top of each copy, and descend one depth at a time."""
        x, y, z, unit = irrep_of(a), irrep_of(b), irrep_of(c), (0,) * len(c)
        first, second, tops = tops_of(a, b, c)
        start = int(x.depths[first[0]] + y.depths[second[0]])
        states = rung_of(a, b, start).states
        block = np.zeros((len(states), tops.shape[1], 1))
        block[states.searchsorted(first * y.dim + second), :, 0] = tops
        size, entries = x.dim * y.dim, []
        for depth in range(z.depths.max() + 1):
            product = rung_of(a, b, start + depth)
            irrep = rung_of(c, unit, depth)
            if depth:
                block = _descend(block, product, irrep)
            pair, copy, state = where = block.nonzero()
            rows = copy * size + product.states[pair]
            entries.append((block[where], rows, irrep.states[state]))
        values, rows, cols = map(np.concatenate, zip(*entries))
        shape = tops.shape[1] * size, z.dim
        self.matrix = scipy.sparse.csc_array((values, (rows, cols)), shape)
        self.nbytes = 2 * values.nbytes


coupling_of = cached_arrays()(Coupling)


@cached_arrays()
def dense_coupling(a: Dynkin, b: Dynkin, c: Dynkin) -> Matrix:
    """The coefficients as an array, with axes a, b, c, copy."""
    shape = tops_of(a, b, c).values.shape[1], *map(dimension, (a, b, c))
    limits.check_limit(math.prod(shape), "MAX_ENTRIES", "coefficients")
    table: Matrix = coupling_of(a, b, c).matrix.toarray("C").reshape(shape)
    table.setflags(write=False)
    return np.moveaxis(table, 0, -1)


# %% [markdown]
# The 64 occurs four times in $64\otimes64$. The four copies are orthonormal,
# and each intertwines the raising operators.

# %%
table = dense_coupling((3, 3), (3, 3), (3, 3))
columns = table.reshape(64 * 64, 64 * 4)
assert np.abs(columns.T @ columns - np.eye(256)).max() < 1e-14
for e in raisers((3, 3)):
    on_a = np.tensordot(e, table, (1, 0))
    on_b = np.tensordot(e, table, (1, 1)).swapaxes(0, 1)
    assert np.abs(on_a + on_b - e.T @ table).max() < 1e-13

# %% [markdown]
# For $SU(2)$ we have [exact coefficients](04_su2.py) to compare with. Here
# are two spins 30 coupled to spin 30. By the bottom of the ladder, lowering
# alone has not one digit left.

# %%
from tenet.symmetry.su2 import clebsch_gordan

exact = clebsch_gordan(60, 60, 60)[..., 0]
both = dense_coupling((60,), (60,), (60,))[..., 0]
(e,), alone = raisers((60,)), both.copy()
for k in range(60):
    alone[..., k + 1] = (e.T @ alone[..., k] + alone[..., k] @ e) / e[k, k + 1]
errors = [np.abs(x - exact).max(axis=(0, 1)) for x in (alone, both)]
assert errors[0].max() > 1 and errors[1].max() < 1e-13

# %% tags=["hide-input"]
fig, ax = plt.subplots(figsize=(5.5, 3), layout="constrained")
ax.semilogy(errors[0], label="lowering alone")
ax.semilogy(errors[1], label="lowering and raising")
ax.set(xlabel="depth", ylabel="largest error")
ax.legend()
plt.show()

# %% [markdown]
# ## The symbols
#
# $F$ is the overlap of two trees, and by Schur's lemma any one state of $d$
# will do to find it. We take the top. The last vertex of each tree then
# needs no ladder, and of all the states of $a\otimes b\otimes c$ only those
# of one weight take part. Given two of the three states, the third is known
# by its place among the few that have the missing weight.

# %% tags=["export"] module="tenet.symmetry.sun"
"""SU(N): its sectors, and symbols from the coupling coefficients."""


@cached_arrays()
def _triples_of(a: Dynkin, b: Dynkin, c: Dynkin, d: Dynkin) -> Indices:
    """The states of weight `d`, as (a, b, place) and as (b, c, place)."""
    x, y, z = irrep_of(a), irrep_of(b), irrep_of(c)
    missing = weight_code(d) - np.add.outer(x.codes, y.codes).ravel()
    pair, k = z.with_codes(missing)
    i, j = np.divmod(pair, y.dim)
    from_right = (j * z.dim + k) * x.width + x.places[i]
    return np.array([pair * z.width + z.places[k], from_right])


@cached_arrays()
def _tree_of(from_left: bool, inner: Dynkin, *outer: Dynkin) -> Matrix:
    """The top of d in ``a ⊗ b ⊗ c``; axes two vertices and the triple."""
    a, b, c, d = outer
    if from_left:
        pair, last = coupling_of(a, b, inner), irrep_of(c)
        line, single, tops = tops_of(inner, c, d)
    else:
        pair, last = coupling_of(b, c, inner), irrep_of(a)
        single, line, tops = tops_of(a, inner, d)
    copies = tops.shape[1]
    top = np.zeros((dimension(inner), last.width, copies))
    top[line, last.places[single]] = tops
    size = dimension(b) * dimension(a if from_left else c) * last.width
    tree = (pair.matrix @ top.reshape(len(top), -1)).reshape(-1, size, copies)
    triples = _triples_of(*outer)[0 if from_left else 1]
    return np.ascontiguousarray(tree.take(triples, 1).swapaxes(1, 2))


def _overlaps(left: Matrix, right: Matrix) -> Matrix:
    """Contract the last axes; what is only rounding becomes zero."""
    table: Matrix = np.inner(left, right)
    table[np.abs(table) < 2e-15] = 0
    return table


# %% [markdown]
# $R$ is simpler still: swap the two factors in the tops of $a\otimes b$, and
# compare with the tops of $b\otimes a$. The dual of a sector has its labels
# reversed.
#
# People call an irrep by its dimension, with a bar for the dual. That is
# ambiguous, as $SU(3)$ has four irreps of dimension 15, so `describe` adds
# the labels.


# %% tags=["export"]
@dataclass(frozen=True, order=True, slots=True)
class SUNSector:
    """The irrep of SU(N) with these N - 1 Dynkin labels."""

    dynkin: Dynkin

    def __post_init__(self) -> None:
        """Check the labels, and keep them as a tuple of integers."""
        if not isinstance(self.dynkin, tuple | list | np.ndarray):
            raise TypeError(
                "an irrep of SU(N) is a tuple of N - 1 Dynkin labels, such "
                f"as (1, 1) for the 8 of SU(3), not {self.dynkin!r}"
            )
        labels = [as_integer(x, "a Dynkin label", 0) for x in self.dynkin]
        object.__setattr__(self, "dynkin", tuple(labels))


@cached(most=2**12)
def _fusion(a: Dynkin, b: Dynkin) -> Mapping[Sector, int]:
    """The irreps in ``a ⊗ b``, by the Littlewood-Richardson rule."""
    size = dimension(a) * dimension(b)
    limits.check_limit(size, "MAX_IRREP_DIM", f"states of {a} ⊗ {b}")
    _, outcomes = fitting(*sorted((a, b), key=dimension, reverse=True))
    counts = Counter(map(tuple, sorted(outcomes.tolist())))
    return MappingProxyType({SUNSector(c): n for c, n in counts.items()})


# %% [markdown]
# The symmetry itself checks what it is given, and leaves the work to the
# functions above.


# %% tags=["export"]
@dataclass(frozen=True)
class SUNProvider(Symmetry):
    """The group SU(n). A tuple of Dynkin labels is shorthand for a sector.

    A multiplet's states are its Gelfand-Tsetlin patterns, descending. The
    coefficients are real and, to rounding, the same on every machine; for
    n = 2 they are those of ``SU2``. Sizes are bounded by ``MAX_SUN``,
    ``MAX_IRREP_DIM`` and ``MAX_PATTERNS`` in `tenet.limits`.

    Examples
    --------
    >>> su3, octet = SUNProvider(3), SUNSector((1, 1))
    >>> su3.qdim(octet), su3.fuse(octet, octet)[octet]
    (8, 2)
    >>> GradedSpace.new(su3, {(1, 0): 2, octet: 1})
    GradedSpace(SUNProvider(n=3), {3[1,0]: 2, 8[1,1]: 1})
    """

    n: int
    symmetric = True

    def __post_init__(self) -> None:
        """Check that `n` is an integer from 2 to the limit."""
        object.__setattr__(self, "n", as_integer(self.n, "n", minimum=2))
        limits.check_limit(self.n, "MAX_SUN", "colours")

    @functools.cached_property
    def unit(self) -> SUNSector:
        """The singlet, whose Dynkin labels are all zero."""
        return SUNSector((0,) * (self.n - 1))

    def coerce(self, label: Any) -> SUNSector:
        """Accept a sector or its Dynkin labels, unless it is too large."""
        a = label if type(label) is SUNSector else SUNSector(label)
        if len(a.dynkin) != self.n - 1:
            raise ValueError(
                f"an irrep of SU({self.n}) has {self.n - 1} Dynkin labels, "
                f"not {len(a.dynkin)} as in {a.dynkin}"
            )
        what = f"or more states of the irrep {a.dynkin}"
        limits.check_limit(min(max(a.dynkin), 2**53), "MAX_IRREP_DIM", what)
        limits.check_limit(min(self.qdim(a), 2**53), "MAX_IRREP_DIM", what)
        return a

    def dual(self, a: SUNSector) -> SUNSector:
        """The irrep with the labels reversed."""
        return SUNSector(a.dynkin[::-1])

    def fuse(self, a: SUNSector, b: SUNSector) -> Mapping[Sector, int]:
        """The outcomes of the Littlewood-Richardson rule."""
        return _fusion(a.dynkin, b.dynkin)

    def qdim(self, a: SUNSector) -> int:
        """The number of states, by Weyl's formula."""
        return dimension(a.dynkin)

    def copies(self, a: SUNSector, b: SUNSector, c: SUNSector) -> int:
        """The multiplicity of a fusion that must be allowed."""
        if not (count := self.fuse(a, b).get(c)):
            raise ValueError(f"{c} does not occur in {a} ⊗ {b}")
        return count

    def f_symbol(self, *sectors: SUNSector) -> Matrix:
        """The overlap of the two trees, on the top state of d."""
        a, b, c, d, e, f = sectors
        vertices = (a, b, e), (e, c, d), (b, c, f), (a, f, d)
        shape = [self.copies(*vertex) for vertex in vertices]
        if self.unit in (a, b, c):
            return np.eye(shape[0] * shape[1]).reshape(shape)
        outer = a.dynkin, b.dynkin, c.dynkin, d.dynkin
        left = _tree_of(True, e.dynkin, *outer)
        return _overlaps(left, _tree_of(False, f.dynkin, *outer))

    def r_symbol(self, a: SUNSector, b: SUNSector, c: SUNSector) -> Matrix:
        """The overlap of the swapped tops of a ⊗ b with those of b ⊗ a."""
        self.copies(a, b, c)
        before = tops_of(a.dynkin, b.dynkin, c.dynkin)
        after = tops_of(b.dynkin, a.dynkin, c.dynkin)
        swapped = before.values[np.lexsort((before.first, before.second))]
        return _overlaps(swapped.T, after.values.T)

    def clebsch_gordan(self, a: Sector, b: Sector, c: Sector) -> Matrix:
        """The coefficients between Gelfand-Tsetlin states."""
        self.copies(a, b, c)
        return dense_coupling(a.dynkin, b.dynkin, c.dynkin)

    def twist(self, a: Sector) -> float:
        """All sectors are bosons, which spares us the coupling of a with a."""
        return 1.0

    def describe(self, a: SUNSector) -> str:
        """The dimension and the labels, such as ``8[1,1]``."""
        return f"{self.qdim(a)}[{','.join(map(str, a.dynkin))}]"


# %% [markdown]
# Every symbol came from its own null spaces and ladders, and nothing made
# them agree with one another. The pentagon and the hexagon say that they
# do, multiplicities and all.

# %%
from tenet.symmetry.axioms import check_axioms
from tenet.symmetry.protocol import f_matrix, frobenius_schur

su3, octet = SUNProvider(3), SUNSector((1, 1))
assert max(check_axioms(su3, [octet]).values()) < 1e-14
errors = check_axioms(SUNProvider(4), [(1, 0, 0), (0, 1, 0)])
assert max(errors.values()) < 1e-14

# %% [markdown]
# Three octets make an octet in eight ways, so this $F$ is an $8\times8$
# orthogonal matrix. Four of its rows pass through an octet, with two copies
# at each of two vertices.

# %%
rows, cols, matrix = f_matrix(su3, octet, octet, octet, octet)
assert np.allclose(matrix @ matrix.T, np.eye(8))
assert sum(line == octet for line, _, _ in rows) == 4

# %% tags=["hide-input"]
names = [su3.describe(e) + f" {i}{j}" * (e == octet) for e, i, j in rows]
fig, ax = plt.subplots(figsize=(4.8, 3.8), layout="constrained")
image = ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1)
ax.set_xticks(range(8), names, rotation=90)
ax.set_yticks(range(8), names)
fig.colorbar(image, label="F")
plt.show()

# %% [markdown]
# Dimensions grow as the labels to the power $N(N-1)/2$, so a slip of the
# finger can ask for a billion states. Weyl's formula sees that coming.

# %%
with np.testing.assert_raises_regex(ValueError, "MAX_IRREP_DIM"):
    su3.coerce((1000, 1000))

# %% [markdown]
# ## Exercises
#
# 1. Particle physicists choose the two octets in $8\otimes8$ differently:
#    as $f_{abc}$, which is antisymmetric, and $d_{abc}$, which is symmetric.
#    Find their basis from ours.

# %% tags=["hide-cell"]
signs, basis = np.linalg.eigh(su3.r_symbol(octet, octet, octet))
f, d = np.moveaxis(su3.clebsch_gordan(octet, octet, octet) @ basis, -1, 0)
assert np.allclose(signs, [-1, 1])
assert np.allclose(f, -f.swapaxes(0, 1)) and np.allclose(d, d.swapaxes(0, 1))

# %% [markdown]
# 2. For even $N$, the antisymmetric product of $N/2$ colours is its own
#    dual. When is it like a half-integer spin, with indicator $-1$?

# %% tags=["hide-cell"]
# The singlet of two is the ε tensor, and swapping its halves gives (-1)^(N/2).
for n in 2, 4, 6:
    middle = SUNSector([int(k == n // 2) for k in range(1, n)])
    assert frobenius_schur(SUNProvider(n), middle) == (-1) ** (n // 2)
