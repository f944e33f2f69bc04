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
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap

from tenet.backends.jax.internals import (
    Arrays,
    ArrayType,
    Function,
    Lowering,
    Operation,
    define_primitive,
    python_callback,
    resized,
)
from tenet.backends.jax.primitives import tangents_by_rule, with_rule
from tenet.backends.jax.rules import Columns, EighRule, Rule
from tenet.backends.jax.stacks import dagger, from_stacks, times, to_stack
from tenet.backends.jax.svd_rules import PinvRule, PolarRule, SvdRule, floored
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.factorizations import Eigh, Svd
from tenet.backends.numpy.lapack import probe
from tenet.backends.numpy.threads import start_workers
from tenet.backends.protocol import Ranks
from tenet.blocks.packing import Array, DType, Matrix, Packing, ragged
from tenet.blocks.stacks import (
    COLS,
    INNER,
    ROWS,
    Stack,
    arrange,
    group_equal,
    one_per_sheet,
)
from tenet.cache import cached

# %% tags=["export"]
Driver = Callable[[Array], Arrays]

SMALL_ORDER = 25  # up to this order, divide and conquer is QR iteration


def _svd_by(a: Array, slow: bool) -> Arrays:
    """u, the values as a row, and vh; `slow` asks for QR iteration."""
    # The transpose is LAPACK's own layout, as in the NumPy kernels.
    algorithm = lax.linalg.SvdAlgorithm.QR if slow else None
    x, s, y = lax.linalg.svd(a.mT, full_matrices=False, algorithm=algorithm)
    return y.mT, s[:, None], x.mT


@custom_vmap
def any_in_batch(flag: Array) -> Array:
    """The flag; under `vmap`, whether it is set for any member."""
    return flag


any_in_batch.def_vmap(lambda _, __, flag: (any_in_batch(flag.any()), False))


def retried(fast: Driver, slow: Driver, a: Array) -> Arrays:
    """``fast(a)``, or ``slow(a)`` if the vectors are not orthonormal."""
    first = fast(a)
    # Every driver ends with its vectors, here as orthonormal rows.
    vector, limit = probe(first[-1].shape[1], a.dtype.char)
    image = times(np.tile(vector, (len(a), 1, 1)), first[-1])
    error = times(image, dagger(first[-1]))[:, 0] - vector
    failed = ~(jnp.vecdot(error, error).real <= limit)
    return list(lax.cond(any_in_batch(failed.any()), slow, lambda _: first, a))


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
def _reflected(a: Array) -> Array:
    """The columns of `a`, reflected in a fixed, irregular plane."""
    normal = probe(a.shape[1], a.dtype.char)[0]
    normal = np.tile(normal / np.linalg.norm(normal), (len(a), 1, 1))
    return a - 2 * times(normal.mT, times(normal, a))


def svd_stack(a: Array, portable: bool) -> Arrays:
    """u, the values as a row, and vh."""

    def slow(a: Array) -> Arrays:
        """QR iteration, or the fast driver on a reflected matrix."""
        if not portable:
            return _svd_by(a, slow=True)
        u, s, vh = _svd_by(_reflected(a), slow=False)
        return _reflected(u), s, vh

    if min(a.shape[1:]) <= SMALL_ORDER and not portable:
        return slow(a)
    return retried(functools.partial(_svd_by, slow=False), slow, a)


# %% [markdown]
# For a truncation, `eigh` also sorts its values by magnitude.


# %% tags=["export"]
def eigh_stack(a: Array, portable: bool, by_size: bool) -> Arrays:
    """The values as a row, and v."""

    def fast(a: Array) -> Arrays:
        """Divide and conquer."""
        v, w = lax.linalg.eigh(a, symmetrize_input=False)
        return w[:, None], v

    def slow(a: Array) -> Arrays:
        """A shifted SVD, or the fast driver on a reflected matrix."""
        if portable:
            w, v = fast(_reflected(dagger(_reflected(a))))
            return w, _reflected(v)
        shift = _svd_by(a, slow=True)[1][..., :1]
        u, s, _ = _svd_by(a + shift * np.eye(a.shape[1], dtype=a.dtype), True)
        return (s - shift)[..., ::-1], u[..., ::-1]

    w, v = fast(a) if a.shape[1] <= SMALL_ORDER else retried(fast, slow, a)
    if not by_size:
        return w, v
    order = jnp.argsort(-abs(w))
    return jnp.take_along_axis(w, order, 2), jnp.take_along_axis(v, order, 2)


# %% [markdown]
# A *job* names a factorization, and the shapes of the blocks. Each factor
# spans two of a block's [three extents](../6_numpy/05_stacks.py), the inner
# one being the bond. The drivers return the middle factor as a row of values.

# %% tags=["export"]
MIDDLE = INNER, INNER
FACTORS = {
    "svd": ((ROWS, INNER), MIDDLE, (INNER, COLS)),
    "eigh": (MIDDLE, (ROWS, INNER)),
}


class Job(NamedTuple):
    """The "svd" or "eigh" of a buffer; `by_size` sorts by magnitude."""

    method: str
    packing: Packing
    by_size: bool = False

    @property
    def full_ranks(self) -> Ranks:
        """The number of values of each block."""
        return tuple(map(min, self.packing.shapes))

    def factor_packing(self, axes: tuple[int, int], ranks: Ranks) -> Packing:
        """The shapes of the factor that spans these extents."""
        extents = *zip(*self.packing.shapes), ranks
        return Packing(zip(extents[axes[0]], extents[axes[1]]))


@cached(most=64)
def results_of(job: Job, dtype: DType) -> list[tuple[Packing, DType]]:
    """The packing and type of each factor. The values come as rows."""
    ranks = job.full_ranks
    values = Packing((1, k) for k in ranks), np.finfo(dtype).dtype
    return [
        values if axes == MIDDLE else (job.factor_packing(axes, ranks), dtype)
        for axes in FACTORS[job.method]
    ]


# %% [markdown]
# LAPACK sorts the values of a matrix, and would mix those of neighbouring
# blocks and of the padding. So it gets one batch for each distinct shape.


# %% tags=["export"]
def by_jax(flat: Array, job: Job, portable: bool = True) -> Arrays:
    """The factors of a buffer, or of each buffer in an array of them."""
    if flat.ndim > 1:
        return list(jax.vmap(lambda one: by_jax(one, job, portable))(flat))
    zero_or_nan = (flat - flat).sum().real
    flat = jnp.where(jnp.isfinite(flat), flat, 0)

    def driver(a: Array) -> Arrays:
        """The factors of one stack."""
        if job.method == "svd":
            return svd_stack(a, portable)
        return eigh_stack(a, portable, job.by_size)

    blocks, shapes = job.packing, job.packing.shapes
    groups = [x for x in group_equal(shapes) if min(shapes[x[0]])]
    stacks = list(map(one_per_sheet, groups))
    found = [per_matrix(driver, to_stack(flat, blocks, x)) for x in stacks]
    return [
        from_stacks(arrays, packing, stacks) + zero_or_nan
        for (packing, _), *arrays in zip(results_of(job, flat.dtype), *found)
    ]


# %%
jax.config.update("jax_enable_x64", True)
job = Job("svd", Packing([(2, 2), (1, 2)]))
flats = np.array([[3.0, 0, 0, 4, 3, 4], [3, 0, 0, 4, 3, np.inf]])
_, values, _ = jax.jit(by_jax, static_argnums=1)(flats, job)
assert np.allclose(values[0], [4, 3, 5]) and np.isnan(values[1]).all()

# %% [markdown]
# ## Calling back to NumPy
#
# Each distinct shape above costs the compiler some thirty milliseconds, and a
# hundred more if it may need the slow driver. Yet on a CPU all this ends in
# the same LAPACK that our [NumPy kernels](../6_numpy/03_svd.py) call, and
# they make better use of it. So there the compiled program calls them, as one
# opaque operation.

# %% tags=["export"] module="tenet.backends.jax.factorize"
"""The SVD and eigh as one JAX primitive, which a CPU hands to NumPy."""


def _by_numpy(flat: Matrix, results: Sequence[Matrix], job: Job) -> None:
    """Write into `results` what `by_jax` would return."""
    ranks = job.full_ranks if job.by_size else None
    for member in np.ndindex(flat.shape[:-1]):
        found: Sequence[Array] = [np.nan] * len(results)
        is_finite = np.isfinite(flat[member]).all()
        if is_finite and job.method == "svd":
            found = Svd(flat[member], job.packing).factors(ranks)
        elif is_finite:
            found = Eigh(flat[member], job.packing).factors(ranks)[::-1]
        for result, factor in zip(results, found):
            result[member] = factor


# %%
results = [np.empty((2, size)) for size in (5, 3, 6)]
_by_numpy(flats, results, job)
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


def _factor_types(flat: ArrayType, job: Job) -> list[ArrayType]:
    """The types of the factors' buffers."""
    results = results_of(job, flat.dtype)
    return [resized(flat, packing.size, dtype) for packing, dtype in results]


def _choose_route(lowering: Lowering, flat: ArrayType, job: Job) -> Function:
    """`_by_numpy` where it is possible and pays, and otherwise `by_jax`."""
    one_device = lowering.devices == 1 and not lowering.in_shard_map
    can_call_python = one_device and not (lowering.exported or lowering.cached)
    if job.packing.work < WORTH_A_CALLBACK or not can_call_python:
        return functools.partial(by_jax, job=job, portable=lowering.exported)
    # A thread born inside the program would inherit, for good, its habit of
    # flushing subnormal numbers to zero.
    start_workers()
    fill = functools.partial(_by_numpy, job=job)
    return python_callback(fill, _factor_types(flat, job))


factorize: Operation = define_primitive(
    "tenet_factorize",
    run=by_jax,
    batch=lambda flats, job: factorize(flats, job=job),
    types=_factor_types,
    on_cpu=_choose_route,
)

# %%
large = Job("svd", Packing([(n, n) for n in range(20, 30)]))
flat = np.random.default_rng(0).normal(size=large.packing.size)
program = jax.jit(functools.partial(factorize, job=large))
assert program.lower(flat).as_text().count("custom_call") == 1
exact = [np.linalg.svdvals(a) for a in large.packing.split(flat)]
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
    column = stack.corners[member, INNER] + index
    where = stack.sheets[member], 0 * index, column
    table = np.zeros((3, *np.max(where, 1) + 1), np.int32)
    kept = index < np.take(ranks, stack.members)[member]
    table[:, *where] = 1 + member, kept, (rows - cols)[member]
    return Columns(*table)


def to_rows(values: Array, packing: Packing, stack: Stack) -> Array:
    """The values of all the blocks in `packing`, as a row for each sheet."""
    rows = Packing((1, min(shape)) for shape in packing.shapes)
    corners = stack.corners[:, 1:] * np.array([0, 1])
    return to_stack(values, rows, stack._replace(corners=corners))


def as_matrices(row: Array, dtype: DType) -> Array:
    """A stack of diagonal matrices."""
    return row * jnp.eye(row.shape[2], dtype=dtype)[None]


# %% [markdown]
# One call factorizes the whole buffer, and each stack then takes its blocks.


# %% tags=["export"]
def _on_sheets(flat: Array, job: Job) -> list[list[Array]]:
    """For each stack: the values as rows, and then the whole factors."""
    buffers, results = factorize(flat, job=job), []
    layouts = FACTORS[job.method], results_of(job, flat.dtype)
    for stack in stacks_of(job.packing):
        factors = []
        for buffer, axes, (packing, _) in zip(buffers, *layouts):
            if axes == MIDDLE:
                values = to_rows(buffer, job.packing, stack)
                factors.append(as_matrices(values, flat.dtype))
            else:
                placed = stack.spanning(*axes)
                factors.append(to_stack(buffer, packing, placed))
        results.append([values, *factors])
    return results


# %% [markdown]
# A rule always sees the *whole* decomposition, and truncation is a plain slice
# afterwards. That is how the discarded values get their say in the gradient.
# For a pseudo-inverse it is `rtol` that decides which values count as kept.


# %% tags=["export"]
def _differentiable(
    job: Job, rule: Callable[..., Rule], ranks: Ranks, rtol: float | None
) -> Function:
    """`_on_sheets` for one job, with the given rule as its derivative."""
    packing = job.packing

    def rule_at(columns: Columns, largest: Array, *point: Array) -> Rule:
        """The rule for one stack; the `point` starts with the values."""
        if rtol is not None:
            columns = columns._replace(kept=point[0] > rtol * largest)
        return rule(columns, largest, *point)

    def derivative(primals: Arrays, tangents: Arrays) -> tuple[Arrays, Arrays]:
        """The factors on each stack, and their tangents."""
        (flat,), found, changes = primals, factorized(*primals), []
        sizes = [abs(lax.stop_gradient(x[0])).max() for x in found]
        largest = functools.reduce(jnp.maximum, sizes)
        for point, stack in zip(found, stacks_of(packing)):
            columns = columns_of(stack, packing, ranks)
            # The rules use the values only to solve equations in the matrices.
            values = point[0] = lax.stop_gradient(point[0])
            if rule is SvdRule:
                s = as_matrices(floored(values, columns, largest), flat.dtype)
                point[2] = point[2] - lax.stop_gradient(point[2]) + s
            a = [to_stack(flat, packing, stack)] if job.method == "svd" else []
            moved = tangents_by_rule(
                functools.partial(rule_at, columns),
                [largest, *point, *a],
                to_stack(tangents[0], packing, stack),
                factors=point[1:],
            )
            changes.append([jnp.zeros_like(values), *moved])
        return found, changes

    factorized = with_rule(functools.partial(_on_sheets, job=job), derivative)
    return factorized


# %% [markdown]
# The backend's methods differ only in their rule.


# %% tags=["export"]
def _factors_of(
    flat: Array,
    job: Job,
    rule: Callable[..., Rule],
    ranks: Ranks | None = None,
    rtol: float | None = None,
) -> list[Array]:
    """The buffers of the factors, cut to the `ranks`."""
    if not flat.size:
        return [flat] * len(FACTORS[job.method])
    ranks, buffers = ranks or job.full_ranks, []
    _, *factors = zip(*_differentiable(job, rule, ranks, rtol)(flat))
    for arrays, axes in zip(factors, FACTORS[job.method]):
        stacks = [stack.spanning(*axes) for stack in stacks_of(job.packing)]
        packing = job.factor_packing(axes, ranks)
        buffers.append(from_stacks(arrays, packing, stacks))
    return buffers


def svd(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """The buffers of ``u, s, vh``."""
    return _factors_of(flat, Job("svd", packing), SvdRule, ranks)


def basis_free_svd(
    flat: Array, packing: Packing, rtol: float | None
) -> list[Array]:
    """See `Factorization.basis_free_factors`."""
    rule = PolarRule if rtol is None else PinvRule
    return _factors_of(flat, Job("svd", packing), rule, rtol=rtol)


def eigh(flat: Array, packing: Packing, ranks: Ranks | None) -> list[Array]:
    """The buffers of ``v, w``."""
    job = Job("eigh", packing, by_size=bool(ranks))
    return _factors_of(flat, job, EighRule, ranks)[::-1]


# %%
packing = Packing([(3, 3)])
weights = jnp.arange(1.0, 10).reshape(3, 3)


def loss(flat: Array) -> Array:
    u, s, vh = (x.reshape(3, 3) for x in svd(flat, packing, None))
    return jnp.sum(weights * (u @ s @ vh))


gradient = jax.jit(jax.grad(loss))
assert np.allclose(gradient(np.diag([2.0, 2, 5]).ravel()), weights.ravel())
assert np.isnan(jax.jit(loss)(weights.ravel().at[0].set(np.inf)))
