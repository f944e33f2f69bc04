# Exported from notebooks/7_jax/03_svd_rules.py
"""The derivatives of the SVD, the polar factors and the pseudo-inverse."""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.rules import (
    Columns,
    Gaps,
    Rule,
    anti_hermitian,
    by_division,
    column_sizes,
    forward_width,
    matrix_sizes,
    pairs_to_skip,
)
from tenet.backends.jax.stacks import dagger, times
from tenet.blocks.packing import Array

NULL = 32  # a value up to this many roundings of the largest may be a zero


def _scale_of(values: Array, columns: Columns, whole: Array) -> Array:
    """The largest value of each block; a block of zeros borrows a scale."""
    own = columns.largest(values)
    whole = jnp.where(whole > 0, whole, np.finfo(values.dtype).tiny ** 0.3)
    return jnp.where(own > 0, own, whole)


def floored(values: Array, columns: Columns, whole: Array) -> Array:
    """Singular values, with tiny ones in place of zeros."""
    info = np.finfo(values.dtype)
    floor = (info.eps / 4) ** 2 * _scale_of(values, columns, whole)
    floor = jnp.maximum(floor, info.tiny / info.eps**0.5)
    return jnp.maximum(values, floor * (columns.block > 0))


def project_out(u: Array, z: Array) -> Array:
    """The part of `z` that is orthogonal to the columns of `u`."""
    return z - times(u, times(dagger(u), z))


def read_without_value(
    u: Array, u_bar: Array, values: Array, slope: Array
) -> Array:
    """The columns whose cotangents are far above `values` times `slope`."""
    sizes = column_sizes(times(u.mT, u_bar))
    return sizes * np.finfo(values.dtype).eps ** 0.5 > values * slope


class _SvdSteps(Rule):
    """Projecting and moving, for ``a = u @ s @ vh`` with s's `values`."""

    def __init__(
        self, columns: Columns, whole: Array, values: Array, *stacks: Array
    ) -> None:
        """The `stacks` are u, s, vh and a."""
        self.columns, (self.u, self.s, vh, self.a) = columns, stacks
        self.v, own = dagger(vh), _scale_of(values, columns, whole)
        self.null = values <= NULL * np.finfo(values.dtype).eps * own
        self.values = values = floored(values, columns, whole)
        scales = own, jnp.maximum(own, whole)
        self.gaps = Gaps(values - values.mT, columns, *scales)
        self.sums = Gaps(values + values.mT, columns, *scales)
        # Side 0 is U, and side 1 is V.
        room = columns.excess > 0, columns.excess < 0
        self.sides = [side for side in (0, 1) if room[side].any()]
        self.no_tilt = [
            ~room[side] | (columns.kept == 0) for side in self.sides
        ]

    def turned(self, turns: Arrays) -> tuple[Array, Array, Array]:
        """dU, dV, and what the turns contribute to P."""
        x, y = anti_hermitian(turns[0]), anti_hermitian(turns[1])
        moves = [times(self.u, x + y), times(self.v, x - y)]
        for side, z in zip(self.sides, turns[2:]):
            moves[side] += project_out((self.u, self.v)[side], z)
        return moves[0], moves[1], times(x + y, self.s) - times(self.s, x - y)

    def project(self, da: Array) -> tuple[Array, Arrays]:
        """P, and the right sides for X, Y and the tilts."""
        da_v = times(da, self.v)
        p = times(dagger(self.u), da_v)
        targets = [p - anti_hermitian(p), anti_hermitian(p)]
        if 0 in self.sides:
            targets.append(project_out(self.u, da_v))
        if 1 in self.sides:
            targets.append(project_out(self.v, times(dagger(da), self.u)))
        return p, targets

    def move(self, p: Array, turns: Arrays) -> Arrays:
        """dU, dS and dV†."""
        du, dv, from_turns = self.turned(turns)
        return [du, p - from_turns, dagger(dv)]


class _SvdEquations(_SvdSteps):
    """Solving for X, Y and the tilts."""

    def equations(self, turns: Arrays) -> Arrays:
        """The targets that these turns would meet."""
        u, s, v = self.u, self.s, self.v
        du, dv, p = self.turned(turns)
        tilts = []
        if self.sides:
            rest = self.a - times(u, times(s, dagger(v)))
            rest -= lax.stop_gradient(rest)
            rest_dv, rest_du = times(rest, dv), times(dagger(rest), du)
            p -= times(dagger(u), rest_dv) + times(dagger(rest_du), v)
        if 0 in self.sides:
            tilts.append(times(turns[2], s) - project_out(u, rest_dv))
        if 1 in self.sides:
            tilts.append(times(turns[-1], dagger(s)) - project_out(v, rest_du))
        return [p - anti_hermitian(p), anti_hermitian(p), *tilts]

    def solve(self, targets: Arrays, skips: Arrays) -> Arrays:
        """Divide by the gaps, the sums and the values."""
        divisors = [self.gaps.divisors, self.sums.divisors]
        divisors += [self.values] * len(self.sides)
        return by_division(self.equations, targets, divisors, skips)


class SvdRule(_SvdEquations):
    """The derivative of an SVD whose factors may be used in any way."""

    def skip_forward(self, nested: bool) -> Arrays:
        """Gaps and sums below a fixed width, and tilts that are not needed."""
        wide = forward_width(self.s.dtype, nested) * self.gaps.whole
        narrow = wide / 8 if wide.dtype == np.float64 else wide
        return [
            self.gaps.within(wide),
            self.sums.within(narrow),
            *self.no_tilt,
        ]

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """Turns whose defect is rounding, and tilts with no derivative."""
        u_bar, s_bar, vh_bar = cotangents
        vectors = (self.u, u_bar), (self.v, dagger(vh_bar))
        sizes = column_sizes(jnp.concatenate([u_bar, vh_bar.mT], 1))
        slope = matrix_sizes(s_bar)
        wide = forward_width(sizes.dtype, nested=True)
        narrow = wide if sizes.dtype == np.float64 else wide**2
        skips = [
            pairs_to_skip(self.gaps, defects[0], sizes, slope, wide),
            pairs_to_skip(self.sums, defects[1], sizes, slope, narrow),
        ]
        for side, no_tilt in zip(self.sides, self.no_tilt):
            alone = read_without_value(*vectors[side], self.values, slope)
            skips.append(no_tilt | (self.null & alone))
        return skips


class PolarRule(SvdRule):
    """The derivative of an SVD that is used only for the polar factors."""

    def skip_also(self, skips: Arrays) -> Arrays:
        """Those skips, all of X, and whatever would divide by a zero."""
        _, y, *tilts = skips
        tilts = [tilt | self.null for tilt in tilts]
        return [jnp.ones_like(y), y | (self.null & self.null.mT), *tilts]

    def skip_forward(self, nested: bool) -> Arrays:
        """All of X, and whatever would divide by a zero."""
        return self.skip_also([self.sums.within(0)] * 2 + self.no_tilt)

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """What the SVD skips, and what forward mode does."""
        return self.skip_also(super().skip_reverse(cotangents, defects))


class PinvRule(_SvdEquations):
    """The derivative of an SVD that is used only to invert its kept part."""

    def skip_forward(self, nested: bool) -> Arrays:
        """Every turn but those across the cut; tilts as in the SVD."""
        skip = self.columns.same_side | ~self.columns.together
        return [skip | (self.gaps.divisors == 0), skip, *self.no_tilt]

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """The same as in forward mode."""
        return self.skip_forward(False)
