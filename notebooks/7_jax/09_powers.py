# %% [markdown]
# # Roots, powers and logarithms on JAX
#
# A square root has no basis to choose, so its derivative should not go through
# eigenvectors, which may be nearly parallel or missing altogether.
# Differentiating $R^2 = A$ gives a *Sylvester equation*,
#
# $$R\,dR + dR\,R = dA,$$
#
# which involves sums of the root's eigenvalues and no gaps at all.
#
# ## The root of a triangle
#
# Every square matrix is unitarily similar to an upper triangular one, its
# *Schur form* $T$. The root of $T$ is triangular too, with the roots of the
# eigenvalues on its diagonal. Above the diagonal, column $j$ of $R^2 = T$ is a
# triangular system in the columns before it:
#
# $$(R_{<j,<j} + R_{jj})\,R_{<j,j} = T_{<j,j},$$
#
# where $<j$ stands for the indices before $j$.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.triangles"
"""Powers and logarithms of one triangular JAX matrix, and their derivatives.

An exponent of None means the logarithm.
"""

from __future__ import annotations

import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy.linalg import solve_triangular

from tenet.backends.jax.drivers import Job, any_in_batch
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import Arrays, Function
from tenet.backends.jax.primitives import matrix_function
from tenet.backends.jax.rules import anti_hermitian
from tenet.backends.jax.stacks import dagger, from_stacks, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.blocks.packing import Array, Packing
from tenet.blocks.stacks import arrange, one_per_sheet
from tenet.cache import cached
from tenet.dense.powers import NOISE, on_the_cut


# %% tags=["export"]
def _triangular_root(t: Array) -> Array:
    """The principal square root of a complex upper triangular matrix."""
    values, index = t.diagonal(), jnp.arange(len(t))
    negative = on_the_cut(values)
    roots = jnp.where(negative, 1j * jnp.sqrt(-values), jnp.sqrt(values))

    def add_column(j: Array, above: Array) -> Array:
        """Solve for column j, above the diagonal."""
        sums = roots + roots[j]
        pivots = jnp.where((index < j) & (sums != 0), sums, 1)
        side = jnp.where(index < j, t[:, j], 0)
        column = solve_triangular(above + jnp.diag(pivots), side)
        return above.at[:, j].set(column)

    above = lax.fori_loop(1, len(t), add_column, jnp.zeros_like(t))
    return above + jnp.diag(roots)


# %% [markdown]
# ## Any power from square roots
#
# Write the exponent in binary, and $T^{0.101_2} = T^{1/2}\,T^{1/8}$ is a
# product of repeated roots. These soon come close to 1. From there the
# binomial series of $(1 + X)^p$ does all the remaining digits at once. The
# logarithm is the limit of $((1 + X)^p - 1)/p$ as $p\to0$, doubled once for
# every root.

# %% tags=["export"]
TERMS = 32  # of a series in a matrix of norm 1/4


def triangular_power(t: Array, exponent: float | None) -> Array:
    """A power of a triangular matrix, or its logarithm."""
    eye = jnp.eye(len(t), dtype=t.dtype)
    digits, whole = math.modf(0.0 if exponent is None else abs(exponent))

    def unfinished(state: Arrays) -> Array:
        """Whether digits remain, and the root is too far from 1 to sum."""
        root, _, digits, count = state
        far = abs(root - eye).sum(0).max() > 0.25
        return far & ((digits > 0) | (exponent is None)) & (count < 100)

    def next_digit(state: Arrays) -> Arrays:
        """Take one more root, and multiply by it if its digit is 1."""
        root, product, digits, count = state
        root = _triangular_root(root)
        product = jnp.where(digits >= 0.5, product @ root, product)
        return root, product, 2 * digits % 1, count + 1

    product = jnp.linalg.matrix_power(t, int(whole))
    start: Arrays = t, product, jnp.array(digits, t.real.dtype), 0
    root, product, rest, count = lax.while_loop(unfinished, next_digit, start)

    def add_term(step: Array, series: Array) -> Array:
        """One step of Horner's scheme."""
        k = (TERMS - step).astype(t.real.dtype)
        return eye + (rest - k + 1) / k * ((root - eye) @ series)

    steps = jnp.where((rest > 0) | (exponent is None), TERMS - 1, 0)
    series = (root - eye) @ lax.fori_loop(0, steps, add_term, eye)
    if exponent is None:
        return series * jnp.ldexp(jnp.ones_like(rest), count)
    result = product + rest * (product @ series)
    return result if exponent > 0 else solve_triangular(result, eye)


# %% [markdown]
# ## Derivatives for nothing
#
# For any function of matrices,
#
# $$f\begin{pmatrix}T&E\\0&T\end{pmatrix} =
# \begin{pmatrix}f(T)&L(T;E)\\0&f(T)\end{pmatrix},$$
#
# where $L$ is the derivative along $E$. The doubled matrix is triangular
# again, whatever $E$ is. For the root, the columns of its corner are exactly
# the Sylvester equation. Doubling once more gives a second derivative.


# %% tags=["export"]
def normalised(a: Array) -> tuple[Array, Array]:
    """`a` over its largest magnitude, and that divisor."""
    size = abs(a).max()
    size = jnp.where(size > 0, size, 1)
    return a * (1 / size), size


def triangular_derivative(
    t: Array, directions: list[Array], exponent: float | None
) -> Array:
    """`triangular_power`, differentiated once along each direction."""
    n, size = len(t), 1
    for e in directions:
        unit, largest = normalised(e)  # a large corner would cost more roots
        corner = jnp.kron(jnp.eye(len(t) // n, dtype=t.dtype), unit)
        t, size = jnp.block([[t, corner], [0 * t, t]]), size * largest
    return size * triangular_power(t, exponent)[:n, -n:]


# %% [markdown]
# A Jordan block has a single eigenvector, yet its logarithm is perfectly
# smooth.

# %%
import scipy.linalg

jax.config.update("jax_enable_x64", True)
jordan, e = np.array([[2, 1], [0, 2 + 0j]]), np.array([[1.0, 2], [3, 4]])
found = triangular_derivative(jnp.array(jordan), [e], None).real
ahead, behind = (scipy.linalg.logm(jordan + x * e) for x in (1e-5, -1e-5))
print(found)
assert np.allclose(found, (ahead - behind) / 2e-5)

# %% [markdown]
# ## Getting to the triangle
#
# JAX has the Schur form on a CPU only. On a GPU we orthogonalise the
# eigenvectors, which gives the same basis unless they are nearly parallel. If
# the result is no triangle, we make it NaN. A TPU has neither, and is left
# with the Hermitian shortcut below.

# %% tags=["export"] module="tenet.backends.jax.powers"
"""Powers and logarithms on JAX, with derivatives of every order."""


def _schur(a: Array) -> tuple[Array, Array]:
    """``a = q @ t @ q†``, for a complex matrix with entries up to 1."""

    def by_eigenvectors(a: Array) -> Arrays:
        """t and q from the eigenvectors, or NaN if t is no triangle."""
        q = jnp.linalg.qr(jnp.linalg.eig(a)[1])[0]
        t = q.conj().T @ a @ q
        error = abs(jnp.tril(t, -1)).max()
        good = error <= np.finfo(a.dtype).eps ** 0.5
        return [jnp.where(good, jnp.triu(t), np.nan), q]

    t, q = lax.platform_dependent(
        a,
        cpu=lambda a: list(lax.linalg.schur(a)),
        tpu=lambda a: [a * np.nan, a],
        default=by_eigenvectors,
    )
    return t, q


def _factorize_square(method: str, a: Array) -> list[Array]:
    """The "svd" or "eigh" of square matrices, with the values as rows."""
    *batch, n, _ = a.shape
    job = Job(method, Packing([(n, n)]))
    found = factorize(a.reshape(*batch, n * n), job=job)
    return [x.reshape(*batch, x.shape[-1] // n, n) for x in found]


# %% [markdown]
# A singular matrix may still have roots. As on NumPy, we put its null vectors
# first and make their columns exactly zero. A shear of the basis then clears
# their rows too. If that takes an enormous shear, there is a Jordan block at
# zero, and no principal root.


# %% tags=["export"]
def _split_schur(a: Array, noise: Array) -> tuple[Array, Array, Array]:
    """``a = basis @ t @ inverse``; values up to `noise` give zeros in t."""
    _, s, vh = _factorize_square("svd", a)
    v, null = vh[::-1].conj().T, s[:, ::-1] <= noise
    t, q = _schur(jnp.where(null, 0, v.conj().T @ a @ v))
    eye, v = jnp.eye(len(a), dtype=a.dtype), v @ q
    regular = jnp.where(null | null.T, eye, t)
    rows = jnp.where(null.T & ~null, t, 0)
    shear = solve_triangular(regular, rows.T, trans="T").T
    shear = jnp.where(null.any(), shear, 0)
    exists = abs(shear).max() <= 0.1 / np.finfo(a.dtype).eps ** 0.5
    t = jnp.where(exists, jnp.where(null | null.T, 0, t), np.nan)
    return v @ (eye + shear), t, (eye - shear) @ v.conj().T


# %% [markdown]
# The root of zero has no derivative, so we drop the part of a direction that
# joins one null vector to another. That part is zero in any direction that
# keeps the rank. In effect, we take $f$ to be zero all around the origin.
#
# The second derivative of $w^p$ then has terms that involve two zero
# eigenvalues and one other, $w$. Their [weight](10_funm.py) is $w^{p-2}$. The
# doubled matrix misses them, so we add them ourselves. A third derivative at a
# zero is NaN.


# %% tags=["export"]
def _singular_derivative(
    t: Array, directions: list[Array], exponent: float
) -> Array:
    """`triangular_derivative`, where some rows and columns may be zero."""
    null = t.diagonal() == 0
    both = null & null[:, None]
    rest = [jnp.where(both, 0, e) for e in directions]
    found = jnp.where(both, 0, triangular_derivative(t, rest, exponent))
    if len(directions) > 2:
        return jnp.where(null.any(), np.nan, found)
    if len(directions) == 2:
        weights = triangular_power(t + jnp.diag(null), exponent - 2)
        weights = jnp.where(both | ~null.any(), 0, weights)
        for x, y in directions, directions[::-1]:
            found += (both * x) @ y @ weights + weights @ x @ (both * y)
            found += both * (x @ weights @ y)
    return found


# %% [markdown]
# Now one matrix goes to its triangle and back. A negative eigenvalue within
# the noise changes sign, and a true one makes the result of a real matrix NaN.


# %% tags=["export"]
def _by_triangle(
    exponent: float | None, noise: Array, a: Array, *directions: Array
) -> Array:
    """One derivative of the power of any one matrix."""
    unit, size = normalised(a + 0j)
    (below, above), allows_zeros = noise[0] / size, (exponent or 0) > 0
    if allows_zeros:
        basis, t, inverse = _split_schur(unit, above)
    else:
        t, basis = _schur(unit)
        inverse = basis.conj().T
    w = t.diagonal()
    tiny = on_the_cut(w) & (abs(w) <= below)
    failed = (on_the_cut(w) & ~tiny).any() & (a.dtype.kind != "c")
    failed |= ((w == 0) | tiny).any() & (not allows_zeros)
    eye = jnp.eye(len(a), dtype=t.dtype)
    t = jnp.where(failed, eye, t - 2 * jnp.diag(w * tiny))
    turned = [inverse @ e @ basis * (1 / size) for e in directions]
    if exponent and allows_zeros:
        found = _singular_derivative(t, turned, exponent)
    else:
        found = triangular_derivative(t, turned, exponent)
    if exponent is not None:
        found *= size**exponent
    elif not directions:
        found += jnp.log(size) * eye
    return jnp.where(failed, np.nan, basis @ found @ inverse)


# %% [markdown]
# ## The Hermitian shortcut
#
# For a Hermitian matrix, such as the $S$ of an SVD, the triangle is diagonal.
# The first derivative then just multiplies each entry of the direction by a
# *divided difference*,
#
# $$L_{ij} = \frac{f(w_i) - f(w_j)}{w_i - w_j}\,E_{ij},$$
#
# which for equal values is $f'(w)$. This is what carries the off-diagonal
# tangent of $S$ through $\sqrt S$.


# %% tags=["export"]
def _by_eigh(
    exponent: float | None, noise: Array, a: Array, *directions: Array
) -> Array:
    """The power of a Hermitian stack, or its first derivative."""
    w, v = _factorize_square("eigh", 0.5 * a + 0.5 * dagger(a))
    zero = (-noise[..., :1] <= w) & (w <= noise[..., 1:])
    w, safe = jnp.where(zero, 0, w), jnp.where(zero, 1, w).astype(a.dtype)
    f = jnp.log(safe) if exponent is None else safe**exponent
    slope = 1 / safe if exponent is None else exponent * f / safe
    at_zero = 0 if (exponent or 0) > 0 else np.nan
    f, slope = (jnp.where(zero, at_zero, x) for x in (f, slope + 0 * f))
    if not directions:
        return v * f @ dagger(v)
    close = abs(w - w.mT) <= np.finfo(a.dtype).eps ** (1 / 3) * abs(w)
    ratios = (f - f.mT) * (1 / jnp.where(close, 1, w - w.mT))
    divided = jnp.where(close, (slope + slope.mT) / 2, ratios)
    return v @ (divided * (dagger(v) @ directions[0] @ v)) @ dagger(v)


# %% [markdown]
# Whether a stack is Hermitian is known only when the program runs, so both
# ways are compiled.


# %% tags=["export"]
@cached(most=64)
def _power_derivative(exponent: float | None) -> Function:
    """The `evaluate` of `matrix_function`, for one exponent."""

    def general(*stacks: Array) -> Array:
        """`_by_triangle` for each matrix of a stack."""
        one = functools.partial(_by_triangle, exponent)
        (found,) = per_matrix(lambda *x: [jax.vmap(one)(*x)], *stacks)
        return found if stacks[1].dtype.kind == "c" else found.real

    @jax.jit  # so that equal calls are traced once
    def evaluate(noise: Array, a: Array, *directions: Array) -> Array:
        """One derivative, by the Hermitian shortcut if that applies."""
        if len(directions) > 1:
            return general(noise, a, *directions)
        sizes = abs(a).max((1, 2), keepdims=True)
        skew = abs(a - dagger(a)) > 50 * np.finfo(a.dtype).eps * sizes
        shortcut = functools.partial(_by_eigh, exponent)
        operands = noise, a, *directions
        return lax.cond(any_in_batch(skew.any()), general, shortcut, *operands)

    return evaluate


# %% [markdown]
# Last, each block needs its two levels of noise, by the rules of the NumPy
# kernel, and the padding needs a value that has a logarithm.


# %% tags=["export"]
def _frobenius(a: Array) -> Array:
    """The norm of each matrix in a stack, without overflow."""
    unit, size = jax.vmap(normalised)(a)
    return (size * jnp.linalg.norm(unit, axis=(1, 2)))[:, None, None]


def power(flat: Array, packing: Packing, exponent: float | None) -> Array:
    """See `Backend.power`."""
    if not packing.size:
        return flat
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_per_sheet)
    rounding = NOISE * np.finfo(flat.dtype).eps
    whole, results = _frobenius(lax.stop_gradient(flat)[None, None]), []
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    for stack in stacks:
        a = to_stack(flat, packing, stack)
        frozen, eye = lax.stop_gradient(a), np.eye(a.shape[2], dtype=bool)
        own = _frobenius(frozen)
        levels = [own, 0 * own]
        if (exponent or 0) > 0:
            full = ((frozen != 0) & ~eye).any((1, 2), keepdims=True)
            levels = [whole + 0 * own, own * full]
            mere_noise = full & (own <= rounding * whole / 2)
            a -= jnp.where(mere_noise, anti_hermitian(frozen), 0)
        sizes = np.array([packing.shapes[i][:1] for i in stack.members])
        padding = eye & (np.arange(len(eye)) >= sizes)[:, None]
        a += jnp.where(padding, jnp.where(own > 0, own, 1), 0)
        noise = rounding * jnp.concatenate(levels, 2)
        results.append(
            matrix_function(_power_derivative(exponent), a, [noise])
        )
    return from_stacks(results, packing, stacks) + 0 * whole[0, 0]


# %%
packing, weights = Packing([(3, 3)]), jnp.arange(1.0, 10).reshape(3, 3)


def loss(flat: Array) -> Array:
    return jnp.sum(weights.ravel() * power(flat, packing, 0.5))


gradient = jax.jit(jax.grad(loss))(np.diag([4.0, 4, 9]).ravel())
sums = np.add.outer([2, 2, 3], [2, 2, 3])  # of the roots
assert np.allclose(gradient.reshape(3, 3), weights / sums)

# %% [markdown]
# ## Exercises
#
# 1. Find the root of $\begin{pmatrix}a&1\\0&a\end{pmatrix}$ by hand, and check
#    it. What happens as $a\to0$?

# %% tags=["hide-cell"]
# The corner is 1 / (2 √a), the derivative of the root. It has no limit.
assert np.isclose(_triangular_root(jnp.array(jordan))[0, 1], 1 / 8**0.5)
assert np.isnan(power(jnp.array([0.0, 1, 0, 0]), Packing([(2, 2)]), 0.5)).all()
