# Exported from notebooks/7_jax/02_rules.py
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


def anti_hermitian(a: Array) -> Array:
    """The anti-Hermitian part of each matrix."""
    return 0.5 * (a - dagger(a))


def matrix_sizes(a: Array) -> Array:
    """The largest magnitude in each matrix."""
    return abs(a).max((1, 2), keepdims=True)


def column_sizes(a: Array) -> Array:
    """The largest magnitude in each column, as a row."""
    return abs(a).max(1, keepdims=True)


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
