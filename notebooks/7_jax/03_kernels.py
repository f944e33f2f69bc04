# %% [markdown]
# # The kernels on JAX
#
# ## SVD and eigh
#
# A compiled program cannot raise an exception, so failure needs other
# handling here. LAPACK may never return from an infinite entry: we give it
# zeros instead, and make the results NaN ourselves. When the fast driver gives
# up, JAX returns NaN without a word: we notice, and run the slow one. Under
# `vmap` a condition that differs across the batch would make JAX run both
# drivers every time, so we ask whether *any* member failed.

# %% tags=["export", "hide-input"] module="tenet.dense.jax_spectral"
"""The SVD and eigh of a JAX buffer, with exact derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.dense import numpy_backend
from tenet.dense.backend import Ranks
from tenet.dense.drivers import SMALL, probe
from tenet.dense.jax_rules import Columns, eigh_tangents, svd_tangents
from tenet.dense.jax_stacks import (
    Stack,
    arrange,
    dagger,
    equal,
    from_stacks,
    in_turn,
    one_each,
    times,
    to_stack,
)
from tenet.dense.magnitude import all_finite
from tenet.dense.packing import Array, Matrix, Packing, ragged
from tenet.dense.powers import on_the_cut

# %% tags=["export"]
Driver = Callable[[Array], Any]


class Job(NamedTuple):
    """A method of the backend and its arguments, with nothing cut off."""

    name: str
    packing: Packing
    ranks: Ranks | None

    @property
    def axes(self) -> tuple[tuple[int, int], ...]:
        """What each factor spans: rows (0), columns (1) or the bond (2)."""
        if self.name == "svd":
            return (0, 2), (2, 2), (2, 1)
        return (2, 2), (0, 2)

    def results(self, dtype: Any) -> list[tuple[Packing, Any]]:
        """The packing and type of each factor; values come as rows."""
        sizes = [(m, n, min(m, n)) for m, n in self.packing.shapes]
        return [
            (Packing((1, x[2]) for x in sizes), np.finfo(dtype).dtype)
            if i == j
            else (Packing((x[i], x[j]) for x in sizes), dtype)
            for i, j in self.axes
        ]


def svd_by(a: Array, slow: bool) -> Sequence[Array]:
    # The transpose is LAPACK's own layout, as in the NumPy kernels.
    algorithm = lax.linalg.SvdAlgorithm.QR if slow else None
    x, s, y = lax.linalg.svd(a.mT, full_matrices=False, algorithm=algorithm)
    return y.mT, s[:, None], x.mT


@custom_vmap
def anywhere(flag: Array) -> Array:
    return flag


anywhere.def_vmap(lambda _, __, flag: (anywhere(flag.any()), False))


def retried(fast: Driver, slow: Driver, a: Array) -> Any:
    first = fast(a)
    # Every driver ends with its vectors, here as orthonormal rows.
    vector, limit = probe(first[-1].shape[1], a.dtype.char)
    image = times(np.tile(vector, (len(a), 1, 1)), first[-1])
    error = times(image, dagger(first[-1]))[:, 0] - vector
    failed = ~(jnp.vecdot(error, error).real <= limit)
    return lax.cond(anywhere(failed.any()), slow, lambda _: first, a)


def svd_stack(a: Array) -> Any:
    fast, slow = (functools.partial(svd_by, slow=x) for x in (False, True))
    if a[0].size <= SMALL and jax.default_backend() == "cpu":
        return slow(a)
    return retried(fast, slow, a)


def eigh_stack(a: Array, by_size: bool) -> Sequence[Array]:
    def fast(a: Array) -> Sequence[Array]:
        v, w = lax.linalg.eigh(
            a, symmetrize_input=False, sort_eigenvalues=False
        )
        return w[:, None], v

    def slow(a: Array) -> Sequence[Array]:
        # Shifted to be positive, the matrix has its SVD as eigensystem.
        shift = 2 * abs(a).sum(1, keepdims=True).max(2, keepdims=True)
        u, s, _ = svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] ** 2 <= SMALL else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


# %% [markdown]
# LAPACK must see no padding, so it gets one batch for each distinct shape.


# %% tags=["export"]
def by_jax(flat: Array, job: Job) -> list[Array]:
    poison = jnp.vdot(flat - flat, flat).real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    driver = svd_stack
    if job.name == "eigh":
        driver = functools.partial(eigh_stack, by_size=bool(job.ranks))
    shapes = job.packing.shapes
    stacks = [one_each(x) for x in equal(shapes) if min(shapes[x[0]])]
    calls = [(to_stack(flat, job.packing, stack),) for stack in stacks]
    return [
        from_stacks(arrays, packing, stacks) + poison
        for arrays, (packing, _) in zip(
            zip(*in_turn(driver, calls)), job.results(flat.dtype)
        )
    ]


def by_numpy(flat: Matrix, job: Job) -> Sequence[Any]:
    if not all_finite(flat):
        return [np.nan] * len(job.results(flat.dtype))
    return getattr(numpy_backend.BACKEND, job.name)(flat, *job[1:])


factorize_p = Primitive("tenet_factorize")
factorize_p.multiple_results = True


def lower_for_cpu(context: Any, flat: Any, *, job: Job) -> Any:
    module = context.module_context
    portable = (
        getattr(module.axis_context, "num_devices", None) != 1
        or module.lowering_parameters.for_export
        or jax.config.jax_compilation_cache_dir
    )
    if portable:
        return mlir.lower_fun(by_jax)(context, flat, job=job)

    def fill(_: Any, buffers: Any, flat: Any) -> None:
        for buffer, result in zip(buffers, by_numpy(np.asarray(flat), job)):
            np.asarray(buffer)[...] = result

    shapes = [
        jax.ShapeDtypeStruct(x.shape, x.dtype) for x in context.avals_out
    ]
    return mlir.lower_fun(buffer_callback(fill, shapes))(context, flat)


def factorize_batched(args: Any, axes: Any, *, job: Job) -> Any:
    results = jax.vmap(functools.partial(by_jax, job=job), axes[0])(args[0])
    return results, [0] * len(results)


factorize_p.def_impl(by_jax)
factorize_p.def_abstract_eval(
    lambda x, *, job: [
        x.update(shape=(packing.size,), dtype=dtype, weak_type=False)
        for packing, dtype in job.results(x.dtype)
    ]
)
mlir.register_lowering(factorize_p, mlir.lower_fun(by_jax))
mlir.register_lowering(factorize_p, lower_for_cpu, "cpu")
batching.primitive_batchers[factorize_p] = factorize_batched


# %% [markdown]
# The rule always sees the *whole* decomposition, and truncation is a plain
# slice afterwards. That is how the discarded values get their say in the
# gradient. Written as a `custom_jvp`, one rule serves both forward and reverse
# mode.


# %% tags=["export"]
@functools.lru_cache(maxsize=64)
def stacks_of(packing: Packing) -> list[Stack]:
    return arrange([(m, n, min(m, n)) for m, n in packing.shapes])


def columns_of(stack: Stack, packing: Packing, ranks: Ranks) -> Columns:
    rows, cols = np.array(packing.shapes)[stack.members].T
    member, index = ragged(np.minimum(rows, cols))
    where = stack.sheets[member], stack.corners[member, 2] + index
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def on_sheets(flat: Array, job: Job, ranks: Ranks) -> Any:
    """For each stack, the whole factors, and the values as rows."""
    buffers, results = factorize_p.bind(flat, job=job), []
    for stack in stacks_of(job.packing):
        factors = []
        for axes, buffer, (packing, _) in zip(
            job.axes, buffers, job.results(flat.dtype)
        ):
            if axes == (2, 2):
                row = stack._replace(corners=stack.corners[:, 1:] * [0, 1])
                values = to_stack(buffer, packing, row)
                factors.append(as_matrices(values, flat.dtype))
            else:
                factors.append(to_stack(buffer, packing, stack.seen(*axes)))
        results.append((tuple(factors), values[:, 0]))
    return results


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices, of a type that can hold any tangent."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


@on_sheets.defjvp
def on_sheets_jvp(job: Job, ranks: Ranks, primals: Any, tangents: Any) -> Any:
    results, found = on_sheets(primals[0], job, ranks), []
    rule: Any = svd_tangents if job.name == "svd" else eigh_tangents
    for (factors, values), stack in zip(results, stacks_of(job.packing)):
        da = to_stack(tangents[0], job.packing, stack)
        columns = columns_of(stack, job.packing, ranks)
        # The rules use `values` only to solve equations in the matrices.
        changes = rule(factors, lax.stop_gradient(values), da, columns)
        found.append((changes, jnp.zeros_like(values)))
    return results, found


def truncated(flat: Array, job: Job, ranks: Ranks | None) -> list[Array]:
    if not flat.size:
        return [flat] * len(job.axes)
    ranks = ranks or tuple(map(min, job.packing.shapes))
    extents = (*zip(*job.packing.shapes), ranks)
    factors = zip(*[x for x, _ in on_sheets(flat, job, ranks)])
    return [
        from_stacks(
            arrays,
            Packing(zip(extents[i], extents[j])),
            [stack.seen(i, j) for stack in stacks_of(job.packing)],
        )
        for arrays, (i, j) in zip(factors, job.axes)
    ]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    return truncated(flat, Job("svd", packing, None), ranks)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    every = ranks and tuple(n for n, _ in packing.shapes)
    return truncated(flat, Job("eigh", packing, every), ranks)


# %%
jax.config.update("jax_enable_x64", True)
packing = Packing([(3, 3)])
weights = jnp.arange(1.0, 10).reshape(3, 3)


def loss(flat: Array) -> Array:
    u, s, vh = (x.reshape(3, 3) for x in svd(flat, packing, None))
    return jnp.sum(weights * (u @ s @ vh))


gradient = jax.jit(jax.grad(loss))
assert np.allclose(gradient(np.diag([2.0, 2, 5]).ravel()), weights.ravel())
assert np.isnan(jax.jit(loss)(weights.ravel().at[0].set(np.inf)))

# %% [markdown]
# ## An exponential without a ceiling
#
# JAX's own `expm` squares at most sixteen times and returns NaN beyond that,
# because a loop of unknown length cannot be run backwards. We can use such a
# loop, since we will not ask JAX to reverse it.
#
# Many squarings lose the small entries, if $e^A$ is close to 1 and is stored
# as such. So we keep $e^A = C + E$, where $C$ is diagonal with ones and zeros,
# and move a one into $E$ only once that entry has decayed.

# %% tags=["export"] module="tenet.dense.jax_exponential"
"""The matrix exponential on JAX, for any norm, with all derivatives."""

import math


def raw_expm(a: Array) -> Array:
    """The exponential of a stack; JAX can differentiate it only forwards."""
    eye = np.eye(a.shape[2], dtype=a.dtype)
    mean = (abs(lax.stop_gradient(a)) / len(eye)).sum(1).max(1)[:, None, None]
    count = jnp.ceil(jnp.log2(mean) + float(np.log2(len(eye))))
    count = jnp.where(jnp.isfinite(count), count, 0).clip(0).astype(int)
    one = mean - mean + 1  # NaN for a matrix that is not finite
    a = a * jnp.ldexp(one, -(count // 2)) * jnp.ldexp(one, count // 2 - count)

    square = times(a, a)
    powers, fourth = (eye, a, square, times(a, square)), times(square, square)
    terms = [
        [1 / math.factorial(4 * i + j) for j in range(4)] for i in range(5)
    ]
    terms[0][0] = 0  # the leading 1 goes into C
    parts = [sum(c * x for c, x in zip(row, powers)) for row in terms]
    e: Array = parts.pop()
    for part in reversed(parts):
        e = part + times(fourth, e)

    def squared(state: Any) -> Any:
        c, e, left = state
        decayed = c * (abs(jnp.diagonal(e, 0, 1, 2)[:, None] + 1) < 0.5)
        c, e = c - decayed, e + decayed * eye
        e = jnp.where(left > 0, (c + c.mT) * e + times(e, e), e)
        return c, e, left - 1

    start = jnp.ones_like(e[:, :1].real), e, count
    c, e, _ = lax.while_loop(lambda state: state[2].max() > 0, squared, start)
    return e + c * eye


# %% [markdown]
# The derivative $L(A, E) = \frac{d}{dt}e^{A+tE}$ is linear in $E$, and its
# transpose is $L(A^T,\cdot)$. So reverse mode needs only another *forward*
# pass, which a second primitive can declare. Higher derivatives follow from
#
# $$\exp\begin{pmatrix}A&E\\0&A\end{pmatrix} =
# \begin{pmatrix}e^A&L(A,E)\\0&e^A\end{pmatrix}.$$

# %% tags=["export"]
frechet_p = Primitive("tenet_expm_derivative")


def frechet(a: Array, e: Array) -> Array:
    return jax.jvp(raw_expm, (a,), (e,))[1]


def frechet_along_a(da: Array, a: Array, e: Array) -> Array:
    n, zero = a.shape[2], jnp.zeros_like(a)
    size = abs(lax.stop_gradient(e)).max((1, 2), keepdims=True)
    size = jnp.where(size > 0, size, 1)
    both = (
        jnp.block([[a, e / size], [zero, a]]),
        jnp.block([[da, zero], [zero, da]]),
    )
    return size * frechet_p.bind(*both)[:, :n, n:]


def frechet_batched(args: Any, axes: Any) -> tuple[Array, int]:
    a, e = jax.vmap(lambda a, e: (a, e), tuple(axes))(*args)
    flat = [x.reshape(-1, *x.shape[2:]) for x in (a, e)]
    return frechet_p.bind(*flat).reshape(e.shape), 0


frechet_p.def_impl(frechet)
frechet_p.def_abstract_eval(lambda a, e: e)
mlir.register_lowering(frechet_p, mlir.lower_fun(frechet, False))
batching.primitive_batchers[frechet_p] = frechet_batched
ad.defjvp(frechet_p, frechet_along_a, lambda de, a, e: frechet_p.bind(a, de))
ad.primitive_transposes[frechet_p] = lambda y, a, e: (
    None,
    frechet_p.bind(a.mT, ad.instantiate_zeros(y)),
)

expm_stack = jax.custom_jvp(raw_expm)
expm_stack.defjvps(lambda e, _, a: frechet_p.bind(a, e))


def expm(flat: Array, packing: Packing) -> Array:
    if not packing.size:
        return flat
    # Blocks on one sheet would have to share their number of squarings.
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_each)
    results = [expm_stack(to_stack(flat, packing, x)) for x in stacks]
    return from_stacks(results, packing, stacks)


# %%
import scipy.linalg

stiff = -1e6 * jnp.array([[[1.0, -1], [-1, 1]]])
assert np.isnan(jax.scipy.linalg.expm(stiff)).all()
assert np.allclose(jax.jit(expm_stack)(stiff), 0.5)

a, e = np.random.default_rng(0).normal(size=(2, 1, 4, 4))
gradient = jax.jit(jax.grad(lambda a: jnp.sum(e * expm_stack(a))))(a)
assert np.allclose(gradient[0], scipy.linalg.expm_frechet(a[0].T, e[0])[1])

# %% [markdown]
# ## Powers and logarithms
#
# In the eigenbasis of $A$, the derivative of $f(A)$ multiplies each entry of
# $dA$ by a *divided difference* (the formula of Daleckii and Krein):
#
# $$(df)_{ij} = \frac{f(\lambda_i) - f(\lambda_j)}{\lambda_i - \lambda_j}\,
# (dA)_{ij}.$$
#
# For equal eigenvalues that is simply $f'(\lambda)$. This is what carries the
# off-diagonal tangent of $S$ through $\sqrt S$.

# %% tags=["export"] module="tenet.dense.jax_powers"
"""Powers and logarithms on JAX, with exact derivatives at degeneracy."""


@jax.custom_jvp
def eigensystem(a: Array) -> Any:
    """Complex values (as rows), vectors, and the inverse of the vectors."""

    def hermitian(a: Array) -> Any:
        w, v = eigh_stack(0.5 * a + 0.5 * dagger(a), by_size=False)
        return w + 0j, v + 0j, dagger(v) + 0j

    def general(a: Array) -> Any:
        w, v = jnp.linalg.eig(a)
        return w[:, None], v, jnp.linalg.inv(v)

    sizes = abs(a).max((1, 2), keepdims=True)
    skew = abs(a - dagger(a)) > 50 * np.finfo(a.dtype).eps * sizes
    return lax.cond(anywhere(skew.any()), general, hermitian, a)


@eigensystem.defjvp
def eigensystem_jvp(primals: Any, tangents: Any) -> Any:
    # Only second derivatives get here; at equal eigenvalues they are NaN.
    w, v, inverse = found = eigensystem(primals[0])
    p, eye = inverse @ tangents[0] @ v, np.eye(v.shape[2], dtype=v.dtype)
    turn = p * ((1 - eye) / (w - w.mT + eye))
    return found, ((p * eye).sum(1, keepdims=True), v @ turn, -turn @ inverse)


def scalar_function(w: Array, noise: Array, exponent: float | None) -> Any:
    """The eigenvalues without negative noise, f of them, and f' of them."""
    w = jnp.where(on_the_cut(w), w.real, w)
    zero = (abs(w) <= noise) & (w.real <= 0)
    safe = jnp.where(zero, 1, w)
    if exponent is None:
        f, slope, at_zero = jnp.log(safe), 1 / safe, np.nan
    else:
        f = safe**exponent
        slope, at_zero = exponent * f / safe, 0 if exponent > 0 else np.nan
    return w * ~zero, jnp.where(zero, at_zero, f), jnp.where(zero, 0, slope)


def like(a: Array, result: Array) -> Array:
    return result if a.dtype.kind == "c" else result.real


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def power_stack(a: Array, noise: Array, exponent: float | None) -> Array:
    ((w, v, inverse),) = in_turn(eigensystem, [(a,)])
    result = v * scalar_function(w, noise, exponent)[1] @ inverse
    # NaN for a map near a Jordan block, or a real one with a complex result.
    root = np.finfo(a.dtype).eps ** 0.5
    wrong = abs(inverse).max((1, 2)) * root > 0.1
    if a.dtype.kind != "c":
        wrong |= abs(result.imag).max((1, 2)) > root * abs(result).max((1, 2))
    return jnp.where(wrong[:, None, None], np.nan, like(a, result))


@power_stack.defjvp
def power_jvp(exponent: float | None, primals: Any, tangents: Any) -> Any:
    a, noise = primals
    ((w, v, inverse),) = in_turn(eigensystem, [(a,)])
    w, f, slope = scalar_function(w, noise, exponent)
    close = abs(w - w.mT) <= np.finfo(a.dtype).eps ** (1 / 3) * abs(w)
    ratios = (f - f.mT) / jnp.where(close, 1, w - w.mT)
    divided = jnp.where(close, (slope + slope.mT) / 2, ratios)
    result = power_stack(a, noise, exponent)
    tangent = (
        v @ ((divided + 0 * result) * (inverse @ tangents[0] @ v)) @ inverse
    )
    return result, like(a, tangent)


def power(flat: Array, packing: Packing, exponent: float | None) -> Array:
    if not packing.size:
        return flat
    stacks = arrange([(n, n, n) for n, _ in packing.shapes], one_each)
    largest = abs(lax.stop_gradient(flat)).max()
    noise = 8 * np.finfo(flat.dtype).eps * max(packing.shapes)[0] * largest
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    results = []
    for stack in stacks:
        a = to_stack(flat, packing, stack)
        # Zero has no logarithm, so pad with harmless, distinct values.
        index = np.arange(a.shape[2])
        padding = index >= np.array(
            [packing.shapes[i][:1] for i in stack.members]
        )
        pad = (padding * (1 + index / np.pi / len(index)))[:, None] * np.eye(
            len(index)
        )
        size = abs(lax.stop_gradient(a)).max((1, 2), keepdims=True)
        a = a + pad.astype(a.dtype) * jnp.where(size > 0, size, 1)
        with jax.default_matmul_precision("highest"):
            results.append(power_stack(a, noise, exponent))
    return from_stacks(results, packing, stacks) + 0 * largest


# %%
def root(flat: Array) -> Array:
    return jnp.sum(weights.ravel() * power(flat, packing, 0.5))


gradient = jax.jit(jax.grad(root))(np.diag([4.0, 4, 9]).ravel())
sums = np.add.outer([2, 2, 3], [2, 2, 3])  # of the roots
assert np.allclose(gradient.reshape(3, 3), weights / sums)
