# %% [markdown]
# # The derivative of a QR
#
# The usual rule for $A = QR$ multiplies by $R^{-1}$. That fails as soon as a
# column with a place on the diagonal of $R$ depends on those before it, which
# needs no singular matrix: the first two columns of a perfectly conditioned
# wide one may be parallel. And a tensor that has been padded with zeros is
# singular outright.
#
# The cure is the [one we know](02_rules.py). $Q$ can turn and, if it is tall,
# [tilt](03_svd_rules.py):
#
# $$dQ = Q\Omega + Z,\qquad dR = P - \Omega R,$$
#
# $$ZR = (1 - QQ^\dagger)\,dA,$$
#
# with $P = Q^\dagger dA$. *Any* anti-Hermitian $\Omega$ gives the right
# product. We choose it so that $dR$ stays triangular, with a real diagonal.
# Column $j$ of that condition fixes column $j$ of $\Omega$, after a division
# by the *pivot* $R_{jj}$. Where the pivot is too small we skip the column, and
# let $dR$ leave the triangle.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.qr"
"""QR and null spaces on JAX, with derivatives at any rank."""

from __future__ import annotations

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax.drivers import any_in_batch
from tenet.backends.jax.internals import Arrays
from tenet.backends.jax.primitives import tangents_by_rule, with_rule
from tenet.backends.jax.rules import (
    Rule,
    anti_hermitian,
    column_sizes,
    forward_width,
    implicit_solve,
    matrix_sizes,
)
from tenet.backends.jax.stacks import dagger, times
from tenet.backends.jax.svd_rules import NULL, project_out, read_without_value
from tenet.blocks.packing import Array


# %% tags=["export"]
def _lower_part(a: Array) -> Array:
    """What a triangle with a real diagonal lacks, in the leading square."""
    square = a[..., : a.shape[1]]
    diagonal = anti_hermitian(square) * np.eye(a.shape[1], dtype=a.dtype)
    return jnp.tril(square, -1) + diagonal


def _as_turn(lower: Array) -> Array:
    """The anti-Hermitian matrix with this `_lower_part`."""
    return _lower_part(lower) - dagger(jnp.tril(lower, -1))


def _solve_without(skip: Array, r: Array, b: Array) -> Array:
    """The x with ``x r = b``, leaving out some rows and columns of `r`."""
    eye = np.eye(r.shape[1], dtype=r.dtype)
    r = jnp.where(skip | skip.mT, eye, r[..., : len(eye)])
    return lax.linalg.triangular_solve(r, jnp.where(skip, 0, b))


# %% [markdown]
# ## The tilt
#
# Much as for the SVD, a pivot below rounding is raised to that level. If the
# rest of its row is as small, that is all it takes: $Z$ is huge in that
# column, and is multiplied by a tiny row. So we judge each row against its own
# length.
#
# A tiny pivot in a row of ordinary length is different. Dividing by it would
# give huge terms that must cancel. From the first such row on, we solve for
# $Z$ by least squares, which is exact whenever $dA$ keeps the rank.


# %% tags=["export"]
def _tilt_solver(skip: Array, r: Array) -> Callable[[Array], Array]:
    """A function from b to a z with ``z r = b``, if there is such a z."""
    tolerance, lengths = NULL * np.finfo(r.dtype).eps, column_sizes(r.mT)
    unit = jnp.where(skip.mT, 0, r * (1 / lengths.mT))
    small = abs(jnp.diagonal(unit, 0, 1, 2))[:, None] <= tolerance
    late = small.cumsum(2) > 0

    def late_rows() -> tuple[Array, Array]:
        """The two factors of the pseudo-inverse of the late rows."""
        u, s, vh = jnp.linalg.svd(jnp.where(late.mT, unit, 0))
        inverses = jnp.where(s > tolerance, 1 / s, 0)
        return dagger(vh) * inverses[:, None], dagger(u)

    # Multiplied out, these two would lose the digits of their small values.
    first, second = lax.cond(
        any_in_batch(late.any()), late_rows, lambda: (0 * unit, 0 * unit)
    )

    def solve(b: Array) -> Array:
        """Substitute in the early rows, and fit the late ones to the rest."""
        z = _solve_without(late, unit, b)
        z += times(times(b - times(z, unit), first), second)
        return jnp.where(skip, 0, z * (1 / lengths))

    return solve


# %% [markdown]
# ## The rule
#
# A column *depends* on the earlier ones if its pivot is only rounding beside
# its own length. Its vector in $Q$ is then arbitrary, and we never turn it.


# %% tags=["export"]
def _floor_scale(size: Array) -> Array:
    """A size whose rounding is not zero, even for a block of zeros."""
    info = np.finfo(size.dtype)
    size = jnp.where(size > 0, size, info.tiny**0.6)
    return jnp.maximum(size, 4 * info.tiny / info.eps)


class _Pivots:
    """The diagonal of a frozen R, and what is rounding beside it."""

    def __init__(self, r: Array) -> None:
        """Find the dependent columns, and raise their pivots to a floor."""
        count, eps = r.shape[1], np.finfo(r.dtype).eps
        lengths = column_sizes(r)
        self.scale = _floor_scale(lengths.max(2, keepdims=True))
        lengths = jnp.where(lengths > 0, _floor_scale(lengths), self.scale)
        rounding = eps * lengths[..., :count]
        diagonal = jnp.diagonal(r, 0, 1, 2)[:, None]
        self.sizes = abs(diagonal)
        self.dependent = self.sizes <= NULL * rounding
        floor = jnp.copysign(rounding / 2, diagonal.real + 0) - diagonal
        floor = jnp.where(self.sizes < rounding / 2, floor, 0)
        self.floored = r + floor.mT * np.eye(*r.shape[1:], dtype=r.dtype)
        self.rows = column_sizes(self.floored.mT)
        self.null = self.dependent & (self.rows <= NULL * eps * self.scale)

    def within(self, width: float) -> Array:
        """The columns whose pivots are below this share of the scale."""
        return self.dependent | (self.sizes <= width * self.scale)


# %% [markdown]
# The three steps follow the formulas at the top. There is a second unknown,
# $Z$, only if $Q$ is tall.


# %% tags=["export"]
class _QrSteps(Rule):
    """The three steps for ``a = q @ r``; `frozen` is r without floors."""

    def __init__(self, frozen: Array, q: Array, r: Array) -> None:
        """Judge the pivots once, for all three steps."""
        self.pivots, self.q, self.r = _Pivots(frozen), q, r
        self.tall = q.shape[1] > q.shape[2]

    def project(self, da: Array) -> tuple[Array, Arrays]:
        """P, and the right sides for the turn and the tilt."""
        p = times(dagger(self.q), da)
        tilts = [project_out(self.q, da)] if self.tall else []
        return p, [_lower_part(p), *tilts]

    def solve(self, targets: Arrays, skips: Arrays) -> Arrays:
        """The turn and the tilt, by triangular solves."""
        floored = self.pivots.floored
        solvers = [_tilt_solver(skip, floored) for skip in skips[1:]]

        def equations(turns: Arrays) -> Arrays:
            """The targets that these turns would meet."""
            lower = _lower_part(times(_as_turn(turns[0]), self.r))
            tilts = [times(z, self.r) for z in turns[1:]]
            return [jnp.where(skips[0], turns[0], lower), *tilts]

        def solved(sides: Arrays) -> Arrays:
            """The turns that meet these right sides."""
            lower = _lower_part(_solve_without(skips[0], floored, sides[0]))
            return [lower, *map(operator.call, solvers, sides[1:])]

        return implicit_solve(equations, solved, targets)

    def move(self, p: Array, turns: Arrays) -> Arrays:
        """dQ and dR."""
        turn = _as_turn(turns[0])
        tilts = [project_out(self.q, z) for z in turns[1:]]
        return [sum(tilts, times(self.q, turn)), p - times(turn, self.r)]


# %% [markdown]
# The choice of what to skip is that of the SVD, by whole columns.


# %% tags=["export"]
class QrRule(_QrSteps):
    """The derivative of a QR whose factors may be used in any way."""

    def skip_forward(self, nested: bool) -> Arrays:
        """The columns whose pivot is below a fixed width."""
        turn = self.pivots.within(forward_width(self.r.dtype, nested))
        return [turn, jnp.zeros_like(turn)] if self.tall else [turn]

    def skip_reverse(self, cotangents: Arrays, defects: Arrays) -> Arrays:
        """Dependent columns, and small ones whose defect is rounding."""
        (q_bar, r_bar), pivots = cotangents, self.pivots
        slope = matrix_sizes(r_bar)
        sizes = column_sizes(q_bar) + slope * pivots.rows
        noise = 256 * np.finfo(sizes.dtype).eps * (sizes + sizes.mT)
        free = (abs(defects[0]) <= noise).all(1, keepdims=True)
        scale = jnp.where(slope > 0, sizes.max(2, keepdims=True) / slope, 0)
        width = forward_width(sizes.dtype, nested=True)
        near = pivots.sizes <= width * jnp.maximum(scale, pivots.scale)
        skips = [pivots.dependent | (near & free)]
        if self.tall:
            alone = read_without_value(self.q, q_bar, pivots.rows, slope)
            skips.append(pivots.null & alone)
        return skips


def _thin_qr_jvp(primals: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
    """The factors with floors, and their tangents."""
    q, r = thin_qr(*primals)
    frozen = lax.stop_gradient(r)
    r = r - frozen + _Pivots(frozen).floored
    return [q, r], tangents_by_rule(
        QrRule, [frozen, q, r], tangents[0], [q, r]
    )


thin_qr = with_rule(lambda a: list(jnp.linalg.qr(a)), _thin_qr_jvp)

# %% [markdown]
# The gradient of $\langle B, QR\rangle$ must be $B$. Here are a wide matrix
# whose first two columns are parallel, and a tall one padded with zeros.

# %%
jax.config.update("jax_enable_x64", True)
parallel = np.array([[[0.1, 0.3, 1, 0], [0.7, 2.1, 0, 1]]])
padded = np.pad(parallel[..., 2:] + 1, ((0, 0), (0, 3), (0, 1)))


def gradient_error(factorize: Callable, a: Array) -> float:
    b = np.cos(np.arange(a.size)).reshape(a.shape)
    gradient = jax.grad(lambda a: (b * times(*factorize(a))).sum())
    return np.linalg.norm(jax.jit(gradient)(a) - b)


for name, a in ("parallel", parallel), ("padded", padded):
    stock, ours = (gradient_error(f, a) for f in (jnp.linalg.qr, thin_qr))
    print(f"{name:9} error of JAX's rule {stock:.1f}, and of ours {ours:.0e}")
    assert ours < 1e-14

# %% [markdown]
# ## Null spaces
#
# A complete QR adds the columns $N$ that are orthogonal to $Q$. When $Q$ tilts
# by $Z$, they must tilt back by $-QZ^\dagger N$. No $R$ comes with them to
# cancel a floor, so here the rows of zeros are always skipped.
#
# $N$ also turns within itself. Split $Q$ into its top square $Q_1$ and the
# rest $Q_2$. The product of the reflectors then gives
#
# $$N = \begin{pmatrix}-C\\1\end{pmatrix} + QC,\qquad
# C = (Q_1^\dagger - 1)^{-1}Q_2^\dagger,$$
#
# and the turn is $N^\dagger dN$. No function of the null *space* depends on
# it. We include it so that the entries of $N$ have their true derivatives too.
# The determinant of $Q_1 - 1$ is at least 1 in size, unless LAPACK skips a
# reflector. Then it is zero, $N$ jumps, and we leave the turn out.


# %% tags=["export"]
def _complement_jvp(primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
    """The complement, and its tangent."""
    (q, r), null = thin_qr(*primals), complement(*primals)
    rule, n = QrRule(lax.stop_gradient(r), q, r), q.shape[2]
    p, targets = rule.project(tangents[0])
    skips = [rule.pivots.dependent, rule.pivots.null]
    dq, _ = rule.move(p, rule.solve(targets, skips))

    eye = jnp.eye(n, dtype=q.dtype)
    top = dagger(q[:, :n]) - eye
    smooth = (jnp.linalg.slogdet(top)[1] > -1)[:, None, None]
    inverse = smooth * jnp.linalg.inv(jnp.where(smooth, top, eye))
    c = inverse @ dagger(q[:, n:])
    dc = inverse @ (dagger(dq[:, n:]) - dagger(dq[:, :n]) @ c)
    turn = anti_hermitian(dagger(null) @ dq @ c - dagger(null[:, :n]) @ dc)
    return null, null @ turn - q @ (dagger(dq) @ null)


complement = with_rule(
    lambda a: jnp.linalg.qr(a, "complete")[0][..., a.shape[2] :],
    _complement_jvp,
)


def qr(a: Array, complete: bool = False) -> tuple[Array, Array]:
    """``a = q @ r`` for one matrix; `complete` makes a tall `q` square."""
    if not a.size:
        return jnp.eye(len(a), len(a) * complete, dtype=a.dtype), a[:0]
    q, r = thin_qr(a[None])
    if complete:
        q = jnp.concatenate([q, complement(a[None])], 2)
    return q[0], r[0]


# %% [markdown]
# ## Exercises
#
# 1. However $A$ moves, $N^\dagger A$ stays zero. Check the derivative of that
#    for the padded matrix, along a direction that keeps its rank.

# %% tags=["hide-cell"]
direction = np.cos(np.arange(25.0)).reshape(5, 5) @ padded
overlap = jax.jit(lambda a: complement(a).mT @ a)
_, change = jax.jvp(overlap, (padded,), (direction,))
assert abs(change).max() < 1e-14
