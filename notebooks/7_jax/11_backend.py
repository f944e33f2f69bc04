# %% [markdown]
# # The JAX backend
#
# It remains to assemble the [backend](../2_blocks/07_protocol.py). No
# decomposition changes by a line.
#
# ## A norm with a derivative at zero
#
# The gradient of $\lVert x\rVert$ is $x/\lVert x\rVert$, which is NaN at the
# origin and spoils even $\lVert x\rVert^2$. We define it as zero there. The
# second derivative of the square is not zero, however, and for that one we
# round the tip of the cone: the norm gets a tiny floor, which cancels again.
# To cover the whole range of magnitudes without a branch, the squares are
# summed at three scales at once.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.kernels"
"""The kernels on JAX that have no chapter of their own."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends import registry
from tenet.backends.jax import expm as jax_exponential
from tenet.backends.jax import funm as jax_funm
from tenet.backends.jax import powers as jax_powers
from tenet.backends.jax import qr as jax_qr
from tenet.backends.jax import spectral as jax_spectral
from tenet.backends.jax.drivers import Job, results_of
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import (
    Arrays,
    Function,
    is_tracer,
    own_settings,
)
from tenet.backends.jax.primitives import with_rule
from tenet.backends.jax.sparse import apply_sparse
from tenet.backends.jax.stacks import from_stacks, times, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.backend import transposed
from tenet.backends.protocol import Backend, Factorization, Kernel, Ranks
from tenet.backends.reference import BlockFactors
from tenet.blocks.packing import Array, DType, Matrix, Packing, spread
from tenet.blocks.plans import Plan, SparseMap
from tenet.blocks.stacks import (
    COLS,
    INNER,
    ROWS,
    arrange,
    group_equal,
    one_per_sheet,
)


# %% tags=["export"]
def dot(a: Array, b: Array) -> Array:
    """``vdot(a, b)`` as a sum, which is accurate on every device."""
    return (a.conj() * b).sum()


def _scaled_norm(flat: Array) -> Array:
    """The 2-norm, without overflow or underflow."""
    info = np.finfo(flat.dtype)
    big = 2.0 ** int(0.7 * info.maxexp)
    # Unhindered, the compiler may square the scales first, which overflows.
    scales = np.array([[1], [1 / big], [big]], info.dtype)
    scaled = lax.optimization_barrier(flat * scales)
    plain, shrunk, grown = lax.sqrt((scaled.conj() * scaled).real.sum(1))
    large = lax.select(plain < np.inf, plain, shrunk * big)
    return lax.select(plain < 2.0 ** (-0.3 * info.maxexp), grown / big, large)


def norm(flat: Array, nested: bool = False) -> Array:
    """The 2-norm; `nested` inside its own derivative."""

    def rule(primals: Arrays, tangents: Arrays) -> tuple[Array, Array]:
        """The norm and its tangent."""
        size = norm(primals[0], nested=True)
        floor = np.finfo(size.dtype).tiny ** 0.5
        floored = jnp.where(size == 0, floor, 0) + size
        slope = dot(primals[0] * (1 / floored), tangents[0]).real
        return floored if nested else size, slope

    return with_rule(_scaled_norm, rule)(flat)


# %%
jax.config.update("jax_enable_x64", True)
for scale in 1e-200, 1.0, 1e200:
    assert np.isclose(norm(jnp.array([3.0, 4]) * scale) / scale, 5)
assert not jax.grad(lambda x: norm(x) ** 2)(jnp.zeros(2)).any()
assert np.allclose(jax.hessian(lambda x: norm(x) ** 2)(jnp.zeros(1)), 2)

# %% [markdown]
# ## The remaining kernels
#
# Moves, adjoints and diagonals are [sparse matrices](01_stacks.py), and a
# product is one batched product for each stack. `blockwise` cannot pad, since
# it knows nothing of its kernel, so it maps the kernel over blocks of equal
# shape.


# %% tags=["export"]
def move(flat: Array, plan: Plan) -> Array:
    """The plan's table, as a sparse matrix."""
    table = plan.table if plan.keeps_table else plan.make_table()
    flat = flat.astype(plan.mixing.result_type(flat.dtype))
    return apply_sparse(flat, table, plan.target.size)


def adjoint(flat: Array, packing: Packing) -> Array:
    """A permutation, and the conjugate."""
    index = np.arange(packing.size)
    matrix = SparseMap(transposed(index, packing), index)
    return apply_sparse(flat, matrix, flat.size).conj()


def diagonal(values: Array, packing: Packing) -> Array:
    """The values, sent to the diagonals."""
    matrix = SparseMap(np.arange(values.size), packing.diagonal)
    return apply_sparse(values, matrix, packing.size)


def scale(flat: Array, packing: Packing, values: Array, axis: int) -> Array:
    """Each entry, times the value of its row or column."""
    sources = spread(np.arange(values.size), packing, axis)
    matrix = SparseMap(sources, np.arange(flat.size))
    return flat * apply_sparse(values, matrix, flat.size)


def matmul(a: Array, b: Array, packings: Sequence[Packing]) -> Array:
    """One batched product for each stack."""
    left, right, result = packings
    stacks = arrange(
        [(m, n, k) for (m, k), (_, n) in zip(left.shapes, right.shapes)]
    )
    if not stacks:
        return jnp.zeros_like(a, shape=result.size)
    products = [
        times(
            to_stack(a, left, stack.spanning(ROWS, INNER)),
            to_stack(b, right, stack.spanning(INNER, COLS)),
        )
        for stack in stacks
    ]
    return from_stacks(products, result, stacks)


# %% tags=["export"]
def blockwise(
    backend: Backend,
    kernel: Kernel,
    flats: tuple[Array, ...],
    packings: tuple[Packing, ...],
    *options: object,
) -> list[Array]:
    """The kernel, mapped over each group of equal shapes."""

    @jax.vmap
    def batch(*matrices: Array) -> list[Array]:
        """Its results, with vectors as rows."""
        found = kernel(backend, *matrices, *options)
        return [jnp.atleast_2d(x) for x in found]

    classes = group_equal(list(zip(*[packing.shapes for packing in packings])))
    stacks, results = list(map(one_per_sheet, classes)), []
    found = [
        per_matrix(
            batch, *[to_stack(*pair, stack) for pair in zip(flats, packings)]
        )
        for stack in stacks
    ]
    for arrays in zip(*found):
        shapes = {i: x.shape[1:] for x, c in zip(arrays, classes) for i in c}
        packing = Packing(shapes[i] for i in sorted(shapes))
        results.append(from_stacks(arrays, packing, stacks))
    return results


# %% [markdown]
# ## Compile only when traced
#
# Outside `jit`, JAX compiles each operation anew for every new shape, and our
# shapes are nearly always new. A few hundred milliseconds to prepare fifty
# microseconds of work is a poor trade. An array that is concrete and already
# in the CPU's memory therefore goes to the NumPy kernels. Anything traced,
# sharded or on an accelerator goes to the kernels of this part. The two may
# choose different signs for singular vectors, unless `fix_phases` is set.


# %% tags=["export"] module="tenet.backends.jax.backend"
"""The backend for JAX's arrays."""

from tenet.backends.jax import kernels


def on_cpu(array: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    if is_tracer(array):
        return False
    if isinstance(array, np.ndarray):
        return True
    first, *others = array.devices()
    return not others and first.platform == "cpu"


def _compiled(function: Function, *arrays: int) -> Function:
    """`function` under jit; the arguments other than `arrays` are static."""
    static = [i for i in range(8) if i not in arrays]
    jitted = jax.jit(
        own_settings()(lambda *x: function(*x)), static_argnums=static
    )

    def run(*arguments: Any) -> Any:
        """Concrete arrays give concrete results, even inside a user's jit."""
        if any(
            map(is_tracer, jax.tree.leaves([arguments[i] for i in arrays]))
        ):
            return jitted(*arguments)
        with jax.ensure_compile_time_eval():
            return jitted(*arguments)

    return run


def _dispatched(name: str, function: Function, *arrays: int) -> Any:
    """A method: NumPy's of that name on the CPU, or else `function`."""
    compiled = _compiled(function, *arrays)

    def method(self: Backend, *arguments: Any) -> Any:
        """Choose by the arguments whose positions are in `arrays`."""
        given = jax.tree.leaves([arguments[i] for i in arrays])
        if not all(map(on_cpu, given)):
            return compiled(*arguments)
        on_host = list(arguments)
        for i in arrays:
            on_host[i] = jax.tree.map(np.asarray, arguments[i])
        found = getattr(registry.get_backend("numpy"), name)(*on_host)
        beside = max(given, key=lambda x: getattr(x, "committed", False))
        return jax.tree.map(lambda x: self.asarray(x, beside), found)

    return method


# %% [markdown]
# ## Three kinds of factorization
#
# On the CPU, NumPy's factorization serves as it is. Under a trace no values
# can be seen, so the ranks are known beforehand, and go straight to the
# [functions with derivatives](06_spectral.py).

# %% tags=["export"]
_FACTORS = {
    "svd": _compiled(jax_spectral.svd, 0),
    "eigh": _compiled(jax_spectral.eigh, 0),
}
_basis_free_svd = _compiled(jax_spectral.basis_free_svd, 0)
_factorize = _compiled(lambda flat, job: factorize(flat, job=job), 0)


class _Traced(Factorization):
    """A factorization whose values are hidden."""

    def __init__(self, method: str, flat: Array, packing: Packing) -> None:
        """Only remember the job."""
        self.method, self.flat, self.packing = method, flat, packing

    def values(self) -> list[Matrix]:
        """There are none to give."""
        raise TypeError("the values of a traced array cannot be read")

    def factors(self, ranks: Ranks | None) -> Arrays:
        """Factorize and cut, in one compiled function."""
        return list(_FACTORS[self.method](self.flat, self.packing, ranks))

    def basis_free_factors(self, rtol: float | None) -> Arrays:
        """The same factors, with the rule of `polar` or of `pinv`."""
        return list(_basis_free_svd(self.flat, self.packing, rtol))


# %% [markdown]
# On an accelerator we factorize once, and fetch only the values. To cut the
# vectors where they lie, we let the [reference](../2_blocks/08_reference.py)
# cut matrices of their *positions*, and look those up.


# %% tags=["export"]
class _OnDevice(Factorization):
    """A factorization whose vectors stay on an accelerator."""

    def __init__(self, method: str, flat: Array, packing: Packing) -> None:
        """Factorize, and put the factors in the protocol's order."""
        job, step = Job(method, packing), 1 if method == "svd" else -1
        self.packings = [x for x, _ in results_of(job, flat.dtype)][::step]
        self.buffers = _factorize(flat, job)[::step]
        self.buffers[1] = np.asarray(self.buffers[1])

    def values(self) -> list[Matrix]:
        """The one row of each block of the middle factor."""
        return [x[0] for x in self.packings[1].split(self.buffers[1])]

    def factors(self, ranks: Ranks | None) -> Arrays:
        """All the buffers, or the entries of the leading vectors."""
        if ranks is None:
            return list(self.buffers)
        places = [x.split(np.arange(x.size)) for x in self.packings]
        places[1] = self.values()
        host = registry.get_backend("numpy")
        found = BlockFactors(host, list(zip(*places))).factors(ranks)
        for i in range(0, len(found), 2):
            found[i] = BACKEND.take(self.buffers[i], found[i])
        return found


# %% [markdown]
# ## The backend
#
# Each kernel is listed with the positions of its array arguments.


# %% tags=["export"]
class JaxBackend(Backend):
    """Compiled kernels with exact derivatives. See `Backend`."""

    name, xp = "jax", jnp

    adjoint = _dispatched("adjoint", kernels.adjoint, 0)
    blockwise = _dispatched(
        "blockwise", lambda *x: kernels.blockwise(BACKEND, *x), 1
    )
    diagonal = _dispatched("diagonal", kernels.diagonal, 0)
    dot = _dispatched("dot", kernels.dot, 0, 1)
    expm = _dispatched("expm", jax_exponential.expm, 0)
    hermitian_part = _dispatched(
        "hermitian_part", lambda *x: Backend.hermitian_part(BACKEND, *x), 0
    )
    matmul = _dispatched("matmul", kernels.matmul, 0, 1)
    move = _dispatched("move", kernels.move, 0)
    norm = _dispatched("norm", kernels.norm, 0)
    power = _dispatched("power", jax_powers.power, 0)
    scale = _dispatched("scale", kernels.scale, 0, 2)
    split = _dispatched("split", lambda flat, packing: packing.split(flat), 0)
    take = _dispatched("take", operator.getitem, 0, 1)
    eigvals = staticmethod(jnp.linalg.eigvals)
    qr_of = staticmethod(jax_qr.qr)
    traced_funm = staticmethod(jax_funm.funm)

    def owns(self, array: object) -> bool:
        """Whether it is a JAX array or a tracer."""
        return isinstance(array, jax.Array)

    def asarray(self, array: Array, beside: Array = None) -> Array:
        """A concrete array, on the one device that `beside` is bound to."""
        if self.owns(array):
            return array
        is_concrete = self.owns(beside) and not is_tracer(beside)
        devices = beside.devices() if is_concrete and beside.committed else ()
        with jax.ensure_compile_time_eval():
            if len(devices) == 1:
                return jax.device_put(array, *devices)
            if np.size(array) < 50_000:  # then a copy is the quicker way
                return jnp.asarray(array)
            return jax.device_put(array)

    def astype(self, array: Array, dtype: DType) -> Array:
        """In that type, or in single precision if JAX has no doubles."""
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if is_tracer(array):
            return array.astype(dtype)
        with jax.ensure_compile_time_eval():
            return array.astype(dtype)

    def is_traced(self, array: Array) -> bool:
        """Also true of an array that spans processes."""
        return is_tracer(array) or not getattr(
            array, "is_fully_addressable", True
        )

    def may_be_infinite(self, flat: Array) -> bool:
        """On the CPU, NumPy looks."""
        if self.is_traced(flat) or not on_cpu(flat):
            return super().may_be_infinite(flat)
        return registry.get_backend("numpy").may_be_infinite(np.asarray(flat))

    def stop_gradient(self, array: Array) -> Array:
        """A concrete array has no gradient to stop."""
        return lax.stop_gradient(array) if is_tracer(array) else array

    def factorization(
        self, method: str, flat: Array, packing: Packing
    ) -> Factorization:
        """The "svd" or "eigh", of the kind that suits the array."""
        if self.is_traced(flat):
            return _Traced(method, flat, packing)
        if flat.size and not on_cpu(flat):
            return _OnDevice(method, flat, packing)
        host = registry.get_backend("numpy")
        by_numpy = host.svd if method == "svd" else host.eigh
        return by_numpy(np.asarray(flat), packing)

    def svd(self, flat: Array, packing: Packing) -> Factorization:
        """The SVD of each block."""
        return self.factorization("svd", flat, packing)

    def eigh(self, flat: Array, packing: Packing) -> Factorization:
        """The eigendecomposition of each block."""
        return self.factorization("eigh", flat, packing)


BACKEND: Backend = JaxBackend()


def register() -> None:
    """Put the backend in the registry."""
    registry.register(BACKEND)


# %% [markdown]
# A concrete array takes NumPy's path, and a traced one the compiled path. They
# agree.

# %%
packing = Packing([(2, 3), (4, 4)])
flat = jnp.sin(jnp.arange(packing.size) ** 2.0)


def leading_values(flat: Array) -> Array:
    return BACKEND.svd(flat, packing).factors((1, 1))[1]


print(leading_values(flat), jax.jit(leading_values)(flat))
assert np.allclose(leading_values(flat), jax.jit(leading_values)(flat))
