# %% [markdown]
# # SVD and eigh on JAX
#
# Three things stand between the [rules](02_rules.py) and a working `svd`:
# drivers that can be trusted inside a compiled program, a way to call them
# that compiles quickly, and the wiring that attaches the rules.
#
# ## Failing without exceptions
#
# A compiled program cannot raise an exception, so failure needs other handling
# here. LAPACK may never return from an infinite entry: we give it zeros
# instead, and make the results NaN ourselves. When the fast driver gives up,
# JAX returns NaN without a word. We test on one fixed vector that the result
# is orthonormal, and otherwise run the slow driver. Under `vmap` a condition
# that differs across the batch would make JAX run both drivers every time, so
# we ask whether *any* member failed.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.drivers"
"""The SVD and eigh of a JAX buffer, in operations of JAX alone."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import batching, mlir

from tenet.backends.jax.primitives import in_both_modes, with_rule
from tenet.backends.jax.rules import Arrays, Columns, EighRule, Rule
from tenet.backends.jax.stacks import (
    Stack,
    arrange,
    dagger,
    equal,
    from_stacks,
    one_each,
    own_settings,
    times,
    to_stack,
)
from tenet.backends.jax.svd_rules import PinvRule, PolarRule, SvdRule, floored
from tenet.backends.jax.unbatched import each
from tenet.backends.numpy import backend as numpy_backend
from tenet.backends.numpy.drivers import probe
from tenet.backends.numpy.threads import start_workers
from tenet.backends.protocol import FACTORS, Job, Ranks, results_of
from tenet.blocks.packing import Array, Matrix, Packing, ragged
from tenet.cache import cached
from tenet.dense.magnitude import all_finite

# %% tags=["export"]
Driver = Callable[[Array], Any]

UNDIVIDED = 25  # up to this order, divide and conquer is QR iteration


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


# %% [markdown]
# On a CPU the slow driver is QR iteration. JAX offers that for the SVD only.
# But a Hermitian matrix that is shifted until it has no negative eigenvalues
# has its SVD as an eigensystem. The errors are relative to the shifted matrix.
# So we shift by the largest singular value and no more, which at most doubles
# them.
#
# An accelerator or an exported program may lack that driver. A failure is an
# accident of one matrix's rounding, so the *portable* way is to reflect the
# matrix and try again.


# %% tags=["export"]
def reflected(a: Array) -> Array:
    """The columns of `a`, reflected in a fixed, irregular plane."""
    normal = probe(a.shape[1], a.dtype.char)[0]
    normal = np.tile(normal / np.linalg.norm(normal), (len(a), 1, 1))
    return a - 2 * times(normal.mT, times(normal, a))


def svd_stack(a: Array, portable: bool) -> Any:
    """u, the values as a row, and vh."""

    def slow(a: Array) -> Sequence[Array]:
        if not portable:
            return svd_by(a, slow=True)
        u, s, vh = svd_by(reflected(a), slow=False)
        return reflected(u), s, vh

    if min(a.shape[1:]) <= UNDIVIDED and not portable:
        return slow(a)
    return retried(functools.partial(svd_by, slow=False), slow, a)


def eigh_stack(a: Array, portable: bool, by_size: bool) -> Sequence[Array]:
    """The values as a row, and v."""

    def fast(a: Array) -> Sequence[Array]:
        v, w = lax.linalg.eigh(a, symmetrize_input=False)
        return w[:, None], v

    def slow(a: Array) -> Sequence[Array]:
        if portable:
            w, v = fast(reflected(dagger(reflected(a))))
            return w, reflected(v)
        shift = svd_by(a, slow=True)[1][..., :1]
        u, s, _ = svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] <= UNDIVIDED else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


# %% [markdown]
# LAPACK sorts the values of a matrix, and would shuffle those of neighbouring
# blocks and of the padding. So it gets one batch for each distinct shape.


# %% tags=["export"]
@own_settings()
def by_jax(flat: Array, job: Job, portable: bool = True) -> Sequence[Array]:
    """The factors of a buffer, or of each buffer in an array of them."""
    if flat.ndim > 1:
        return jax.vmap(lambda one: by_jax(one, job, portable))(flat)
    name, packing, ranks = job
    poison = (flat - flat).sum().real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)
    driver = functools.partial(svd_stack, portable=portable)
    if name == "eigh":
        driver = functools.partial(
            eigh_stack, portable=portable, by_size=bool(ranks)
        )
    shapes = packing.shapes
    stacks = [one_each(x) for x in equal(shapes) if min(shapes[x[0]])]
    found = zip(*[each(driver, to_stack(flat, packing, x)) for x in stacks])
    return [
        from_stacks(arrays, own, stacks) + poison
        for arrays, (own, _) in zip(found, results_of(job, flat.dtype))
    ]


# %%
jax.config.update("jax_enable_x64", True)
job = "svd", Packing([(2, 2), (1, 2)]), None
flats = np.array([[3.0, 0, 0, 4, 3, 4], [3, 0, 0, 4, 3, np.inf]])
_, values, _ = jax.jit(by_jax, static_argnums=1)(flats, job)
assert np.allclose(values[0], [4, 3, 5]) and np.isnan(values[1]).all()

# %% [markdown]
# ## Calling home
#
# Each distinct shape above costs the compiler some thirty milliseconds, and a
# hundred more if it may need the slow driver. Yet on a CPU all this ends in
# the same LAPACK that our [NumPy kernels](../6_numpy/04_svd.py) call, and
# they make better use of it. So there the compiled program calls them, as one
# opaque operation.

# %% tags=["export"] module="tenet.backends.jax.factorize"
"""The SVD and eigh as one JAX primitive, which a CPU hands to NumPy."""


def by_numpy(flat: Matrix, results: Sequence[Matrix], job: Job) -> None:
    """Write into `results` what `by_jax` would return."""
    name, *arguments = job
    factorize = getattr(numpy_backend.BACKEND, name)
    for member in np.ndindex(flat.shape[:-1]):
        found = [np.nan] * len(results)
        if all_finite(flat[member]):
            found = factorize(flat[member], *arguments)
        for result, factor in zip(results, found):
            result[member] = factor


# %%
results = [np.empty((2, size)) for size in (5, 3, 6)]
by_numpy(flats, results, job)
assert np.allclose(results[1], values, equal_nan=True)

# %% [markdown]
# The call itself takes some 70 µs, which is too much for a tiny tensor. And a
# program that calls Python can be neither split over devices, nor exported,
# nor kept in JAX's compilation cache. In all those cases, and on accelerators,
# we stay with `by_jax`. They are known only when JAX *lowers* the program for
# a device, so the factorization is a primitive, and its rule for lowering
# makes the choice.

# %% tags=["export"]
WORTH_A_CALLBACK = 20_000  # the `Packing.work` of about 150 µs in LAPACK

factorize_p = Primitive("tenet_factorize")
factorize_p.multiple_results = True


def stays_here(module: Any) -> bool:
    """Whether a program runs on one device, and only in this process."""
    return (
        getattr(module.axis_context, "num_devices", None) == 1
        and not module.lowering_parameters.for_export
        and not jax.config.values["jax_compilation_cache_dir"]
    )


def lower_for_cpu(context: Any, flat: Any, *, job: Job) -> Any:
    if job[1].work < WORTH_A_CALLBACK or not stays_here(
        context.module_context
    ):
        exported = context.module_context.lowering_parameters.for_export
        lowered = mlir.lower_fun(by_jax)
        return lowered(context, flat, job=job, portable=exported)

    def fill(_: Any, buffers: Any, flat: Any) -> None:
        by_numpy(np.asarray(flat), list(map(np.asarray, buffers)), job)

    # A thread born inside the program would inherit, for good, its habit of
    # flushing subnormal numbers to zero.
    start_workers()
    shapes = [
        jax.ShapeDtypeStruct(x.shape, x.dtype) for x in context.avals_out
    ]
    return mlir.lower_fun(buffer_callback(fill, shapes))(context, flat)


def factor_types(flat: Any, *, job: Job) -> list[Any]:
    return [
        flat.update(shape=(*flat.shape[:-1], own.size), dtype=dtype)
        for own, dtype in results_of(job, flat.dtype)
    ]


def factorize_batched(args: Any, axes: Any, *, job: Job) -> Any:
    results = factorize_p.bind(jnp.moveaxis(args[0], axes[0], 0), job=job)
    return results, [0] * len(results)


factorize_p.def_impl(by_jax)
factorize_p.def_abstract_eval(factor_types)
mlir.register_lowering(factorize_p, mlir.lower_fun(by_jax))
mlir.register_lowering(factorize_p, lower_for_cpu, "cpu")
batching.primitive_batchers[factorize_p] = factorize_batched

# %%
large = "svd", Packing([(n, n) for n in range(20, 30)]), None
flat = np.random.default_rng(0).normal(size=large[1].size)
program = jax.jit(functools.partial(factorize_p.bind, job=large))
assert program.lower(flat).as_text().count("custom_call") == 1
exact = [np.linalg.svdvals(a) for a in large[1].split(flat)]
assert np.allclose(program(flat)[1], np.concatenate(exact))

# %% [markdown]
# ## Attaching the rules
#
# The rules want the factors on sheets, and the values as whole matrices of a
# type that can hold any tangent.

# %% tags=["export"] module="tenet.backends.jax.spectral"
"""The SVD and eigh of a JAX buffer, with exact derivatives."""


@cached(most=64)
def stacks_of(packing: Packing) -> list[Stack]:
    """The stacks on which the blocks of a buffer are factorized."""
    return arrange([(m, n, min(m, n)) for m, n in packing.shapes])


def columns_of(stack: Stack, packing: Packing, ranks: Ranks) -> Columns:
    """What the rules must know about the values on a stack."""
    rows, cols = np.array(packing.shapes)[stack.members].T
    member, index = ragged(np.minimum(rows, cols))
    where = stack.sheets[member], 0 * index, stack.corners[member, 2] + index
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


def to_rows(values: Array, packing: Packing, stack: Stack) -> Array:
    """The values of all the blocks in `packing`, as a row for each sheet."""
    rows = Packing((1, min(shape)) for shape in packing.shapes)
    corners = stack.corners[:, 1:] * np.array([0, 1])
    return to_stack(values, rows, stack._replace(corners=corners))


def as_matrices(row: Array, dtype: Any) -> Array:
    """A stack of diagonal matrices."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


def on_sheets(flat: Array, job: Job) -> list[list[Array]]:
    """For each stack: the values as rows, and then the whole factors."""
    name, packing, _ = job
    buffers, results = factorize_p.bind(flat, job=job), []
    for stack in stacks_of(packing):
        factors = []
        for axes, buffer, (own, _) in zip(
            FACTORS[name], buffers, results_of(job, flat.dtype)
        ):
            if axes == (2, 2):
                values = to_rows(buffer, packing, stack)
                factors.append(as_matrices(values, flat.dtype))
            else:
                factors.append(to_stack(buffer, own, stack.seen(*axes)))
        results.append([values, *factors])
    return results


# %% [markdown]
# A rule always sees the *whole* decomposition, and truncation is a plain slice
# afterwards. That is how the discarded values get their say in the gradient.
# For a pseudo-inverse it is `rtol` that decides which values count as kept.


# %% tags=["export"]
def differentiable(
    job: Job, rule: Callable[..., Rule], ranks: Ranks, rtol: float | None
) -> Callable[[Array], Any]:
    """`on_sheets` for one job, with the given rule as its derivative."""
    name, packing, _ = job

    def rule_at(columns: Columns, largest: Array, *point: Array) -> Rule:
        if rtol is not None:
            columns = columns._replace(kept=point[0] > rtol * largest)
        return rule(columns, largest, *point)

    def derivative(primals: Arrays, tangents: Arrays) -> Any:
        (flat,), found, changes = primals, factorized(*primals), []
        sizes = [abs(lax.stop_gradient(x[0])).max() for x in found]
        largest = functools.reduce(jnp.maximum, sizes)
        for point, stack in zip(found, stacks_of(packing)):
            columns = columns_of(stack, packing, ranks)
            # The rules use the values only to solve equations in the matrices.
            values = point[0] = lax.stop_gradient(point[0])
            if rule is SvdRule:
                raised = as_matrices(
                    floored(values, columns, largest), flat.dtype
                )
                point[2] = point[2] - lax.stop_gradient(point[2]) + raised
            a = [to_stack(flat, packing, stack)] if name == "svd" else []
            moved = in_both_modes(
                functools.partial(rule_at, columns),
                [largest, *point, *a],
                to_stack(tangents[0], packing, stack),
                like=point[1:],
            )
            changes.append([jnp.zeros_like(values), *moved])
        return found, changes

    factorized: Callable[[Array], Any] = with_rule(
        functools.partial(on_sheets, job=job), derivative
    )
    return factorized


# %% [markdown]
# The backend's methods differ only in their rule.


# %% tags=["export"]
def factors_of(
    flat: Array,
    job: Job,
    rule: Callable[..., Rule],
    ranks: Ranks | None = None,
    rtol: float | None = None,
) -> list[Array]:
    """The buffers of the factors, cut to the `ranks`."""
    name, packing, _ = job
    if not flat.size:
        return [flat] * len(FACTORS[name])
    ranks = ranks or tuple(map(min, packing.shapes))
    extents = (*zip(*packing.shapes), ranks)
    _, *factors = zip(*differentiable(job, rule, ranks, rtol)(flat))
    return [
        from_stacks(
            arrays,
            Packing(zip(extents[i], extents[j])),
            [stack.seen(i, j) for stack in stacks_of(packing)],
        )
        for arrays, (i, j) in zip(factors, FACTORS[name])
    ]


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """See `Backend.svd`."""
    return factors_of(flat, ("svd", packing, None), SvdRule, ranks)


def basis_free_svd(
    flat: Array, packing: Packing, rtol: float | None
) -> list[Array]:
    """See `Backend.basis_free_svd`."""
    rule = PolarRule if rtol is None else PinvRule
    return factors_of(flat, ("svd", packing, None), rule, rtol=rtol)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """See `Backend.eigh`."""
    # A job with ranks sorts by magnitude; the rule still needs every value.
    full = ranks and tuple(n for n, _ in packing.shapes)
    return factors_of(flat, ("eigh", packing, full), EighRule, ranks)


# %%
packing = Packing([(3, 3)])
weights = jnp.arange(1.0, 10).reshape(3, 3)


def loss(flat: Array) -> Array:
    u, s, vh = (x.reshape(3, 3) for x in svd(flat, packing, None))
    return jnp.sum(weights * (u @ s @ vh))


gradient = jax.jit(jax.grad(loss))
assert np.allclose(gradient(np.diag([2.0, 2, 5]).ravel()), weights.ravel())
assert np.isnan(jax.jit(loss)(weights.ravel().at[0].set(np.inf)))
