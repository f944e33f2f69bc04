# %% [markdown]
# # The derivative of an SVD
#
# An SVD has two bases, and both can turn: $dU = U\Omega_U$ and
# $dV = V\Omega_V$. Differentiating $A = USV^\dagger$ gives
#
# $$P \equiv U^\dagger\, dA\, V = \Omega_U S + dS - S\,\Omega_V .$$
#
# Write $\Omega_U = X + Y$ and $\Omega_V = X - Y$, so that $X$ turns the two
# bases together and $Y$ turns them against each other. The Hermitian part $H$
# and the anti-Hermitian part $K$ of $P$ then separate. If $dS$ is diagonal,
#
# $$X_{ij} = \frac{H_{ij}}{\sigma_j - \sigma_i},\qquad
# Y_{ij} = \frac{K_{ij}}{\sigma_i + \sigma_j}.$$
#
# $X$ is the turn of the [last chapter](02_rules.py), and is skipped in the
# same way. $Y$ has the same trouble when both values are tiny, and the same
# cure: whatever we skip goes into $dS$.
#
# ## Tilting
#
# The $U$ of a tall matrix spans only part of the space, and can also *tilt*
# out of its own span:
#
# $$dU = U\Omega_U + Z,\qquad ZS = (1 - UU^\dagger)\,dA\,V .$$
#
# So can the $V$ of a wide one. A tilt divides by a single value, and here
# $dS$ cannot stand in for it. That matters, because zero values are common: a
# bond that has just been enlarged is padded with zeros.
#
# Yet in a product such as $USV^\dagger$ the tilt is multiplied by its value
# again. All we need is that the value is not *exactly* zero. So while
# differentiating, we raise zeros to a floor. It is so low that even its square
# root is below rounding, and a cutoff still takes it for a zero.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.svd_rules"
"""The derivatives of the SVD, the polar factors and the pseudo-inverse."""

from __future__ import annotations

import jax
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

# %% tags=["export"]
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


# %% [markdown]
# A floor pays only if the objective multiplies by it. One that reads a vector
# of a zero value on its own has no derivative there, since that vector is
# arbitrary. Reverse mode can tell the two apart. In the first case the
# vector's cotangent is as small as its value, and in the second we skip the
# tilt.


# %% tags=["export"]
def read_without_value(
    u: Array, u_bar: Array, values: Array, slope: Array
) -> Array:
    """The columns whose cotangents are far above `values` times `slope`."""
    sizes = column_sizes(times(u.mT, u_bar))
    return sizes * np.finfo(values.dtype).eps ** 0.5 > values * slope


# %% [markdown]
# ## The rule
#
# The unknowns are $X$, $Y$, and a tilt for each side that has room for one.
# Discarded vectors need not tilt, as nobody sees them. A tilt is projected out
# of the span before and after the division, as in Gram-Schmidt, since what the
# first projection leaves may be all rounding.


# %% tags=["export"]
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


# %% [markdown]
# Since discarded vectors do not tilt, $USV^\dagger$ falls behind $A$ as $A$
# moves. The difference, `rest`, is zero at this point, so only a second
# derivative feels it, through the `equations`.


# %% tags=["export"]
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


# %% [markdown]
# What remains is to say which turns to skip. Skipping $Y$ is less innocent
# than skipping $X$. It is exact for $USV^\dagger$, but $UV^\dagger$ does
# notice, and $Ve^{S^2}V^\dagger$ is off by about the size of the values. So we
# lower its limit wherever the digits allow. Double precision can afford an
# eighth of the width in forward mode. Single precision cannot, and must also
# stop early in reverse mode to keep three digits.


# %% tags=["export"]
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


# %% [markdown]
# Take a $4\times3$ matrix padded with zeros to $12\times6$. The gradient of
# $\langle B, USV^T\rangle$ is $B$, in the padding too. Without the floor, the
# tilts of the three zero values are lost, and with them half of the gradient.

# %%
jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(0)
a, b = np.zeros((1, 12, 6)), rng.normal(size=(1, 12, 6))
a[0, :4, :3] = rng.normal(size=(4, 3))
u, values, vh = np.linalg.svd(a, full_matrices=False)
values = values[:, None]
tall = Columns(*[np.full((1, 1, 6), x) for x in (1, True, 6)])


def gradient_error(diagonal: Array) -> float:
    s = diagonal * np.eye(6)
    cotangents = b @ vh.mT @ s, u.mT @ b @ vh.mT, s @ u.mT @ b
    rule = SvdRule(tall, values.max(), values, u, s, vh, a)
    found = rule.reverse(cotangents, a)
    return float(np.linalg.norm(found - b) / np.linalg.norm(b))


plain = gradient_error(values)
raised = gradient_error(floored(values, tall, 0))
print(f"error with zeros {plain:.2f}, and with floors {raised:.0e}")
assert plain > 0.3 and raised < 1e-14

# %% [markdown]
# ## Products that have no basis
#
# In the polar factors $UV^\dagger$ and $VSV^\dagger$ the bond is
# summed over, so we know beforehand that $X$ is never needed. What is left is
#
# $$SY + YS = K,$$
#
# a *Sylvester equation*. It divides by no gap, and so it holds at every order
# however close the values lie, and forward mode needs no width. Only a zero
# value gives trouble, for then $UV^\dagger$ jumps when the rank grows. We
# leave those directions out. Along all that keep the rank, the derivative is
# exact.


# %% tags=["export"]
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


# %% [markdown]
# The pseudo-inverse $VS^{-1}U^\dagger$, over the values that are kept, does
# not even notice $Y$. It needs only the turns across the cut, and the tilts.


# %% tags=["export"]
class PinvRule(_SvdEquations):
    """The derivative of an SVD that is used only to invert its kept part."""

    def skip_forward(self, nested: bool) -> Arrays:
        """Every turn but those across the cut; tilts as in the SVD."""
        skip = self.columns.same_side | ~self.columns.together
        return [skip | (self.gaps.divisors == 0), skip, *self.no_tilt]

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """The same as in forward mode."""
        return self.skip_forward(False)


# %% [markdown]
# An orthogonal matrix is the worst case for the textbook, as all its singular
# values are equal. For the polar rule it is the easiest: the tangent of
# $UV^\dagger$ is the part of $dA$ that keeps the matrix orthogonal.

# %%
orthogonal, da = np.linalg.qr(b)[0], rng.normal(size=b.shape)
u, values, vh = np.linalg.svd(orthogonal, full_matrices=False)
values = values[:, None]
rule = PolarRule(tall, 1.0, values, u, values * np.eye(6), vh, orthogonal)
du, _, dvh = rule.forward(da)
overlap = orthogonal.mT @ da
assert np.allclose(
    du @ vh + u @ dvh, da - orthogonal @ (overlap + overlap.mT) / 2
)

# %% [markdown]
# ## Exercises
#
# 1. Show that the trace of $dS$ is the derivative of $\operatorname{tr}S$, the
#    nuclear norm, although $dS$ is not diagonal.

# %% tags=["hide-cell"]
_, ds, _ = rule.forward(da)
ahead, behind = (
    np.linalg.norm(orthogonal[0] + step * da[0], "nuc")
    for step in (1e-6, -1e-6)
)
assert np.isclose(np.trace(ds[0]), (ahead - behind) / 2e-6)

# %% [markdown]
# 2. Of the 72 directions in which the padded matrix `a` can move, how many
#    keep its rank, to first order?

# %% tags=["hide-cell"]
# All but those that join its 3 null columns to its 9 null rows: 72 - 27.
left, right = (np.linalg.svd(x[0])[0][:, :3] for x in (a, a.mT))
ways = np.hstack([np.kron(left, np.eye(6)), np.kron(np.eye(12), right)])
assert np.linalg.matrix_rank(ways) == 45
