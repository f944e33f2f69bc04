# %% [markdown]
# # The derivative of an eigendecomposition
#
# Optimising a tensor network by gradient descent means differentiating through
# its decompositions. The textbook rule divides by differences of eigenvalues,
# and the spectra of real runs are full of tiny differences: values repeat, and
# they decay until they are lost in rounding. This chapter finds a rule that is
# right on all of them. The [next](03_svd_rules.py) carries it over to the SVD.
#
# ## First-order perturbation theory
#
# Let $A = VWV^\dagger$ be Hermitian, and change it by a small $dA$, called a
# *tangent*. Since $V$ stays unitary it can only turn: $dV = VX$, with an
# anti-Hermitian $X$. By the product rule, in the basis of the eigenvectors,
#
# $$P \equiv V^\dagger\, dA\, V = XW - WX + dW .$$
#
# Entry $(i, j)$ of this equation has two unknowns, $X_{ij}$ and $dW_{ij}$.
# With the *gap* $g_{ij} = w_j - w_i$ it reads $P_{ij} = g_{ij}X_{ij} +
# dW_{ij}$, and for each pair of values we may choose between two solutions:
#
# | | $X_{ij}$ | $dW_{ij}$ |
# |---|---|---|
# | **turn** the two vectors | $P_{ij}/g_{ij}$ | $0$ |
# | **skip** the turn | $0$ | $P_{ij}$ |
#
# The textbook always turns, so that $W$ stays diagonal. At a zero gap that is
# an infinite rotation, and not by mistake: a tiny perturbation really does
# pick a new basis in a degenerate subspace. Skipping is just as exact. It is
# the derivative of a decomposition whose $W$ may leave the diagonal.
#
# ## Who can tell the difference?
#
# The quantity that we differentiate is the *objective*. Call it
# *basis-independent* if it stays the same under $V\to VG$ and
# $W\to G^\dagger WG$, for any unitary $G$. Everything physical is like that,
# since $G$ only renames the states on a bond. Such an objective cannot tell
# the two solutions apart, and skipping is then the better one: turning makes
# huge terms that must cancel, and leaves their rounding behind.
#
# A program that reads the diagonal out of $W$ and rebuilds a product *by
# hand* never sees $dW_{ij}$. For that one we must turn.
#
# ## Reverse mode can ask
#
# *Forward mode* pushes a tangent through the program, and learns only later
# what it is used for. *Reverse mode* runs backwards from the objective $L$. It
# arrives here knowing the *cotangents* $\bar V = \partial L/\partial V$ and
# $\bar W = \partial L/\partial W$, and must find $\bar A$. For real matrices,
# put $dV = VX$ and $dW = P - g\circ X$ into the chain rule, where $\circ$
# multiplies entry by entry:
#
# $$dL = \langle\bar V, dV\rangle + \langle\bar W, dW\rangle
# = \langle\bar W, P\rangle + \langle D, X\rangle,$$
#
# $$D = \tfrac12(V^T\bar V - \bar V^TV) - g\circ\bar W .$$
#
# We call $D$ the *defect*. $D_{ij}$ is the rate at which $L$ changes when the
# basis turns in the plane of $i$ and $j$, so it vanishes for a
# basis-independent objective. With $X = P/g$ the gradient is
#
# $$\bar A = V\,(\bar W + D/g)\,V^T,$$
#
# and skipping a pair just leaves out its $D_{ij}/g_{ij}$. So reverse mode need
# not guess. **Skip a pair if its defect is mere rounding.** Here is that rule,
# with the older way as an option: skip whenever the gap is below some `width`.

# %%
import numpy as np
import scipy.linalg

EPS = np.finfo(float).eps


def gradient(
    w: np.ndarray, v: np.ndarray, cotangents: tuple, width: float | None
) -> np.ndarray:
    w_bar, v_bar = cotangents
    gaps = w[None, :] - w[:, None]
    defect = (v.T @ v_bar - v_bar.T @ v) / 2 - gaps * w_bar
    if width is None:
        sizes = np.linalg.norm(v_bar, axis=0)
        skip = abs(defect) <= 16 * EPS * (sizes[:, None] + sizes[None, :])
    else:
        skip = abs(gaps) <= width * abs(w).max()
    turns = defect / np.where(skip | (gaps == 0), np.inf, gaps)
    return v @ (w_bar + turns) @ v.T


# %% [markdown]
# We try it on two objectives whose gradients are known. The first is
# $\langle B, Ve^WV^T\rangle$ with the exponential of the whole matrix $W$;
# SciPy can differentiate $e^A$ without any eigenvectors. The second is
# $\langle B, V\operatorname{diag}(w)V^T\rangle$ by hand, whose gradient is
# simply $B$.

# %%
rng = np.random.default_rng(0)
basis = np.linalg.qr(rng.normal(size=(48, 48)))[0]
b = rng.normal(size=(48, 48))
b = b + b.T


def errors(values: np.ndarray, width: float | None) -> list[float]:
    a = basis * values @ basis.T
    w, v = np.linalg.eigh(a)
    inside = v.T @ b @ v
    whole = scipy.linalg.expm_frechet(np.diag(w), inside)[1]
    objectives = [
        ((whole, 2 * b @ v * np.exp(w)), scipy.linalg.expm_frechet(a, b)[1]),
        ((np.diag(inside.diagonal()), 2 * b @ v * w), b),
    ]
    return [
        np.linalg.norm(gradient(w, v, cotangents, width) - truth)
        / np.linalg.norm(truth)
        for cotangents, truth in objectives
    ]


levels = np.linspace(0.2, 1, 24)
spectra = {
    "1 down to 1e-16": np.geomspace(1, 1e-16, 48),
    "pairs 1e-9 apart": np.append(levels, levels + 1e-9),
    "exact pairs": np.append(levels, levels),
}
rules = "width 1e-15", "width 1e-8", "defect"
print("whole / by hand   " + "".join(f"{rule:>17}" for rule in rules))
for name, values in spectra.items():
    cells = [errors(values, width) for width in (1e-15, 1e-8, None)]
    print(f"{name:18}" + "".join(f"{x:9.0e} /{y:6.0e}" for x, y in cells))

assert all(errors(values, None)[0] < 1e-13 for values in spectra.values())
assert errors(spectra["1 down to 1e-16"], None)[1] < 1e-13
assert errors(spectra["1 down to 1e-16"], 1e-15)[0] > 1e-3
assert errors(spectra["1 down to 1e-16"], 1e-8)[1] > 0.1

# %% [markdown]
# No width is right. A narrow one divides rounding by tiny gaps, and a wide one
# spoils the product by hand. The defect serves both. Only the last entry,
# exact pairs rebuilt by hand, is beyond any rule: single vectors of a
# degenerate pair have no derivative. To apply a function to the values there,
# use `linalg.funm`.
#
# Forward mode has no defect to look at, so it skips every pair whose gap is
# below a fixed width. With $\varepsilon$ the machine epsilon, a width of
# $\sqrt\varepsilon$ keeps half of the digits.
#
# ## The library's version
#
# Every rule of this part has the same three linear steps. *Project* the
# tangent on the factors' basis, *solve* for the turns, and *move* the factors.
# Reverse mode is those steps transposed and taken in the opposite order, and
# JAX can transpose them for us. The defects turn up on the way: they are the
# cotangents of the turns.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.rules"
"""What the derivatives of all factorizations share, and that of eigh.

Everything acts on zero-padded stacks. A middle factor is a stack of
matrices whose values are diagonal, though their tangents need not be.
"""

import abc
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.stacks import dagger, times
from tenet.blocks.packing import Array, Matrix


# %% tags=["export"]
class Rule(abc.ABC):
    """The derivative of a factorization at one point, in both modes."""

    @abc.abstractmethod
    def project(self, da: Array) -> tuple[Array, Arrays]:
        """P, and the right side of the equation for each kind of turn."""

    @abc.abstractmethod
    def solve(self, targets: Arrays, skips: Arrays) -> Arrays:
        """The turns, which are zero where they are skipped."""

    @abc.abstractmethod
    def move(self, p: Array, turns: Arrays) -> Arrays:
        """The tangents of the factors."""

    @abc.abstractmethod
    def skip_forward(self, nested: bool) -> Arrays:
        """The turns to skip; `nested` if a second derivative follows."""

    @abc.abstractmethod
    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """The turns that the objective does not need."""

    def forward(self, da: Array, nested: bool = False) -> Arrays:
        """The tangents of the factors, from that of the matrix."""
        p, targets = self.project(da)
        return self.move(p, self.solve(targets, self.skip_forward(nested)))

    def reverse(self, cotangents: Arrays, da: Array) -> Array:
        """The cotangent of the matrix; `da` gives only its shape and type."""
        p, targets = jax.eval_shape(self.project, da)
        move_back = jax.linear_transpose(self.move, p, targets)
        p_bar, defects = move_back(list(cotangents))
        skips = self.skip_reverse(*lax.stop_gradient((cotangents, defects)))
        solve_back = jax.linear_transpose(
            lambda targets: self.solve(targets, skips), targets
        )
        project_back = jax.linear_transpose(self.project, da)
        return project_back((p_bar, *solve_back(defects)))[0]


# %% [markdown]
# Dividing by the gaps solves $XW - WX = P$ only while $W$ is diagonal. For a
# *second* derivative JAX differentiates the rule itself, and there $W$ does
# move off the diagonal. So we hand JAX the equation along with its solution. A
# first derivative never evaluates the equation; a second one differentiates
# it, and comes out right as well.


# %% tags=["export"]
def implicit_solve(
    equations: Callable[[Arrays], Arrays],
    solve: Callable[[Arrays], Arrays],
    targets: Arrays,
) -> Arrays:
    """``solve(targets)``, differentiated as a root of the `equations`."""
    found: Arrays = lax.custom_linear_solve(
        equations,
        list(targets),
        solve=lambda _, b: solve(b),
        transpose_solve=lambda _, b: jax.linear_transpose(solve, b)(b)[0],
    )
    return found


def by_division(
    equations: Callable[[Arrays], Arrays],
    targets: Arrays,
    divisors: Arrays,
    skips: Arrays,
) -> Arrays:
    """Solve equations that, at this point, multiply by the `divisors`."""
    inverses = [
        jnp.where(skip, 0, 1 / jnp.where(skip, 1, divisor))
        for divisor, skip in zip(divisors, skips)
    ]
    return implicit_solve(
        lambda turns: list(map(jnp.where, skips, turns, equations(turns))),
        lambda sides: list(map(jnp.multiply, inverses, sides)),
        targets,
    )


# %% [markdown]
# Three small helpers serve all the rules.


# %% tags=["export"]
def anti_hermitian(a: Array) -> Array:
    """The anti-Hermitian part of each matrix."""
    return 0.5 * (a - dagger(a))


def matrix_sizes(a: Array) -> Array:
    """The largest magnitude in each matrix."""
    return abs(a).max((1, 2), keepdims=True)


def column_sizes(a: Array) -> Array:
    """The largest magnitude in each column, as a row."""
    return abs(a).max(1, keepdims=True)


# %% [markdown]
# ### Which pairs to skip
#
# The rules act on [stacks](../6_numpy/05_stacks.py), so a sheet may hold
# several blocks. Values of different blocks never mix. A gap is measured
# against the largest value of the `whole` tensor, as it would be in the dense
# matrix: a sector may well hold only tiny values. Rounding is that of each
# block's `own` scale.
#
# A truncation keeps some values and discards the rest, and the *cut* lies
# between them. A pair across the cut must always turn. Its rotation changes
# the kept subspace, which is physical. Only if its values differ by mere
# rounding is there no derivative left to protect.


# %% tags=["export"]
class Columns(NamedTuple):
    """Facts about each value, as a row for each sheet.

    `block` numbers the blocks from 1, and `excess` is their rows minus
    their columns. All three are 0 on the padding.
    """

    block: Matrix
    kept: Array
    excess: Matrix

    @property
    def together(self) -> Array:
        """Which pairs of values belong to one block."""
        return jnp.equal(self.block, self.block.mT) & (self.block > 0)

    @property
    def same_side(self) -> Array:
        """Which pairs of values are both kept, or both discarded."""
        return jnp.equal(self.kept, self.kept.mT)

    def largest(self, row: Array) -> Array:
        """For each value, the largest entry of `row` in its block."""
        return jnp.where(self.together, row.mT, 0).max(1, keepdims=True)


class Gaps(NamedTuple):
    """What each pair's turn divides by, and the scales to judge that by."""

    divisors: Array
    columns: Columns
    own: Array
    whole: Array

    def within(self, limit: Array) -> Array:
        """Pairs this close on one side of the cut, or with nothing to turn."""
        rounding = 4 * np.finfo(self.own.dtype).eps * self.own
        limit = jnp.where(self.columns.same_side, limit, rounding)
        return ~self.columns.together | (abs(self.divisors) <= limit)


def forward_width(dtype: DTypeLike, nested: bool) -> float:
    """The share of the whole below which forward mode skips a turn."""
    # A second derivative divides by the gap twice.
    return float(np.finfo(dtype).eps ** (0.25 if nested else 0.5))


# %% [markdown]
# Reverse mode makes the test of our plain version, with some refinements that
# real runs have asked for. A long program can leave a hundred times more
# rounding in the cotangents than one product does. How much we forgive should
# depend on the harm of being wrong.
#
# 1. If the gap is only rounding, turning would be ruinous, so we count
#    generously what may be rounding in the defect.
# 2. Over such a gap, a really large defect asks for a derivative that does not
#    exist. We give zero for it, and not $10^{16}$.
# 3. Up to forward mode's width we count strictly.
# 4. Up to $\varepsilon^{1/4}$, only a second derivative would suffer. We skip
#    if *all* the defects of one vector are tiny, for then the objective surely
#    does not read that vector alone.
#
# A gap far below rounding is always skipped. A wide one always turns, since a
# defect may vanish at one point only, such as a minimum, and a second
# derivative then needs it.
#
# The objective may bring a scale of its own, as $e^W$ does however small $W$
# is. The ratio of $\bar V$ to $\bar W$ reveals it.


# %% tags=["export"]
def pairs_to_skip(
    gaps: Gaps, defect: Array, sizes: Array, slope: Array, widest: float
) -> Array:
    """The pairs that reverse mode skips, up to the `widest` relative gap.

    `sizes` measures each vector's cotangent, and `slope` the middle factor's.
    """
    eps, columns = np.finfo(sizes.dtype).eps, gaps.columns
    defect = jnp.where(columns.same_side & columns.together, abs(defect), 0)
    rounding, largest = eps * (sizes + sizes.mT), columns.largest(sizes)
    # The slope in a sector of tiny values says little about the rest.
    reach = largest / slope * (gaps.own / gaps.whole)
    scale = jnp.fmax(gaps.whole, jnp.where(slope > 0, reach, 0))
    tests = [
        (64 * eps * scale, defect <= 1024 * rounding),
        (4 * eps * gaps.own, defect > eps**0.5 * largest),
        (eps**0.5 * scale, defect <= 8 * rounding),
        (widest * scale, column_sizes(defect) <= eps**0.8 * largest),
    ]
    skip = gaps.within(eps**1.5 * gaps.own)
    for limit, passed in tests:
        skip |= passed & gaps.within(limit)
    return skip | skip.mT


# %% [markdown]
# The rule for `eigh` is now the mathematics from the top of the page.


# %% tags=["export"]
class EighRule(Rule):
    """The derivative of ``a = v @ w @ v†``; `values` is w's diagonal."""

    def __init__(
        self, columns: Columns, whole: Array, values: Array, w: Array, v: Array
    ) -> None:
        """`whole` is the largest magnitude of a value in the tensor."""
        self.w, self.v, own = w, v, columns.largest(abs(values))
        self.gaps = Gaps(values - values.mT, columns, own, whole)

    def commutator(self, x: Array) -> Array:
        """What the turn `x` contributes to P."""
        return times(x, self.w) - times(self.w, x)

    def project(self, da: Array) -> tuple[Array, Arrays]:
        """P, which is also the right side for X."""
        p = times(dagger(self.v), times(da, self.v))
        return p, [p]

    def solve(self, targets: Arrays, skips: Arrays) -> Arrays:
        """X, which is P over the gaps."""
        gaps = [self.gaps.divisors]
        return by_division(
            lambda x: [self.commutator(*x)], targets, gaps, skips
        )

    def move(self, p: Array, turns: Arrays) -> Arrays:
        """dW and dV."""
        x = anti_hermitian(*turns)
        return [p - self.commutator(x), times(self.v, x)]

    def skip_forward(self, nested: bool) -> Arrays:
        """The pairs whose gap is below a fixed width."""
        width = forward_width(self.w.dtype, nested)
        return [self.gaps.within(width * self.gaps.whole)]

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """The pairs whose defect is only rounding."""
        (w_bar, v_bar), (defect,) = cotangents, defects
        sizes, slope = column_sizes(v_bar), matrix_sizes(w_bar)
        widest = forward_width(self.w.dtype, nested=True)
        return [pairs_to_skip(self.gaps, defect, sizes, slope, widest)]


# %% [markdown]
# Here is the tangent of $W$ for a complex matrix with a threefold eigenvalue.
# The product rule must give back the perturbation that we put in.

# %%
jax.config.update("jax_enable_x64", True)
v, da = rng.normal(size=(2, 1, 4, 4, 2)) @ [1, 1j]
v, da = np.linalg.qr(v)[0], da + dagger(da)
values = np.array([[[5.0, 2, 2, 2]]])
w = values * np.eye(4, dtype=complex)
one_block = Columns(*[np.full((1, 1, 4), x) for x in (1, True, 0)])

dw, dv = EighRule(one_block, 5.0, values, w, v).forward(da)
assert np.allclose(
    dv @ w @ dagger(v) + v @ dw @ dagger(v) + v @ w @ dagger(dv), da
)
print(np.round(np.asarray(dw[0]), 2) + 0)

# %% [markdown]
# It is diagonal for the lone value, and a full Hermitian block for the
# degenerate three. Note that the block is *complex*, although eigenvalues are
# real. A real $W$ could not carry this tangent, a point that
# [will come back](11_backend.py).
#
# ## Exercises
#
# 1. The threefold value splits under the perturbation. Find the rates from
#    $dW$.

# %% tags=["hide-cell"]
# Degenerate perturbation theory: they are the eigenvalues of the block.
moved = np.linalg.eigvalsh(v @ w @ dagger(v) + 1e-6 * da)[0, :3]
rates = np.linalg.eigvalsh(dw[0, 1:, 1:])
assert np.allclose(rates, (moved - 2) / 1e-6, atol=1e-4)

# %% [markdown]
# 2. Rebuilt by hand, a pair that is $g$ apart loses digits even under the
#    best rule. How many? Measure it with `errors`.

# %% tags=["hide-cell"]
# The defect is g B, and carries a rounding error ε. So the error is about ε/g.
for gap in 1e-6, 1e-9, 1e-12:
    error = errors(np.append(levels, levels + gap), None)[1]
    assert 0.01 * EPS / gap < error < 100 * EPS / gap
