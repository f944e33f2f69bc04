# %% [markdown]
# # Tensors on JAX
#
# It remains to assemble the [backend](../2_blocks/07_protocol.py), and to tell
# JAX what a tensor is. No decomposition changes by a line.
#
# ## A norm with a derivative at zero
#
# The gradient of $\lVert x\rVert$ is $x/\lVert x\rVert$, which is NaN at the
# origin and spoils even $\lVert x\rVert^2$. We define it as zero there. The
# second derivative of the square is not zero, however, and for that one we
# round the tip of the cone: the norm gets a tiny floor, which cancels again.
# To cover the whole range of magnitudes without a branch, the squares are
# summed at three scales at once.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.backend"
"""The dense kernels on JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends.jax import expm as jax_exponential
from tenet.backends.jax import funm as jax_funm
from tenet.backends.jax import powers as jax_powers
from tenet.backends.jax import qr as jax_qr
from tenet.backends.jax import spectral as jax_spectral
from tenet.backends.jax.internals import is_tracer, own_settings
from tenet.backends.jax.primitives import with_rule
from tenet.backends.jax.sparse import apply_sparse
from tenet.backends.jax.stacks import from_stacks, times, to_stack
from tenet.backends.jax.unbatched import per_matrix
from tenet.backends.numpy.backend import transposed
from tenet.backends.protocol import Kernel, TracingBackend, get_backend
from tenet.blocks.packing import Array, Packing
from tenet.blocks.plans import Plan, SparseMap
from tenet.blocks.stacks import (
    COLS,
    INNER,
    ROWS,
    arrange,
    group_equal,
    one_per_sheet,
)
from tenet.tensor import SymmetricTensor, wrap


# %% tags=["export"]
def dot(a: Array, b: Array) -> Array:
    """``vdot(a, b)`` as a sum, which is accurate on every device."""
    return (a.conj() * b).sum()


def scaled_norm(flat: Array) -> Array:
    """The 2-norm, without overflow or underflow."""
    info = np.finfo(flat.dtype)
    big = 2.0 ** int(0.7 * info.maxexp)
    # Unhindered, the compiler may square the scales first, which overflows.
    scaled = lax.optimization_barrier(
        flat * np.array([[1], [1 / big], [big]], info.dtype)
    )
    plain, shrunk, grown = lax.sqrt((scaled.conj() * scaled).real.sum(1))
    large = lax.select(plain < np.inf, plain, shrunk * big)
    return lax.select(plain < 2.0 ** (-0.3 * info.maxexp), grown / big, large)


def norm(flat: Array, nested: bool = False) -> Array:
    """The 2-norm; `nested` inside its own derivative."""

    def rule(primals: Any, tangents: Any) -> tuple[Array, Array]:
        size = norm(primals[0], nested=True)
        floored = (
            jnp.where(size == 0, np.finfo(size.dtype).tiny ** 0.5, 0) + size
        )
        slope = dot(primals[0] * (1 / floored), tangents[0]).real
        return floored if nested else size, slope

    return with_rule(scaled_norm, rule)(flat)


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
    table = plan.table if plan.keeps_table else plan.make_table()
    flat = flat.astype(plan.mixing.result_type(flat.dtype))
    return apply_sparse(flat, table, plan.target.size)


def adjoint(flat: Array, packing: Packing) -> Array:
    index = np.arange(packing.size)
    matrix = SparseMap(transposed(index, packing), index)
    return apply_sparse(flat, matrix, flat.size).conj()


def diagonal(values: Array, packing: Packing) -> Array:
    matrix = SparseMap(np.arange(values.size), packing.diagonal)
    return apply_sparse(values, matrix, packing.size)


def matmul(a: Array, b: Array, packings: Sequence[Packing]) -> Array:
    dtype, (left, right, result) = jnp.result_type(a, b), packings
    stacks = arrange(
        [(m, n, k) for (m, k), (_, n) in zip(left.shapes, right.shapes)]
    )
    if not stacks:
        return jnp.zeros_like(a, dtype, result.size)
    products = [
        times(
            to_stack(a.astype(dtype), left, stack.spanning(ROWS, INNER)),
            to_stack(b.astype(dtype), right, stack.spanning(INNER, COLS)),
        )
        for stack in stacks
    ]
    return from_stacks(products, result, stacks)


def blockwise(
    kernel: Kernel,
    flats: tuple[Array, ...],
    packings: tuple[Packing, ...],
    *options: Any,
) -> list[Array]:
    @jax.vmap
    def batch(*matrices: Array) -> list[Array]:
        found = kernel(BACKEND, *matrices, *options)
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


# %% tags=["export"]
def at_hand(array: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    if is_tracer(array):
        return False
    if isinstance(array, np.ndarray):
        return True
    first, *others = array.devices()
    return not others and first.platform == "cpu"


def beside(flat: Array, *others: Array) -> Array:
    """A NumPy array on the device to which one of the `others` is bound."""
    for other in others:
        concrete = not (isinstance(other, np.ndarray) or is_tracer(other))
        if concrete and other.committed and len(other.devices()) == 1:
            return jax.device_put(flat, *other.devices())
    return jnp.asarray(flat)


def dispatched(function: Callable[..., Any], *arrays: int) -> Any:
    """A backend method; the arguments other than `arrays` are static."""
    static = [i for i in range(8) if i not in arrays]
    compiled = functools.cache(
        lambda count: jax.jit(
            own_settings()(function),
            static_argnums=static[: count - len(arrays)],
        )
    )

    def method(*arguments: Any, **hints: Any) -> Any:
        given = jax.tree.leaves([arguments[i] for i in arrays])
        if not all(map(at_hand, given)):
            return compiled(len(arguments))(*arguments)
        on_host = [
            jax.tree.map(np.asarray, x) if i in arrays else x
            for i, x in enumerate(arguments)
        ]
        by_numpy = getattr(get_backend("numpy"), function.__name__)
        found = by_numpy(*on_host, **hints)
        return jax.tree.map(lambda x: beside(x, *given), found)

    return staticmethod(method)


class JaxBackend:
    name = "jax"
    xp: Any = jnp

    adjoint = dispatched(adjoint, 0)
    basis_free_svd = dispatched(jax_spectral.basis_free_svd, 0)
    blockwise = dispatched(blockwise, 1)
    diagonal = dispatched(diagonal, 0)
    dot = dispatched(dot, 0, 1)
    eigh = dispatched(jax_spectral.eigh, 0)
    expm = dispatched(jax_exponential.expm, 0)
    matmul = dispatched(matmul, 0, 1)
    move = dispatched(move, 0)
    norm = dispatched(norm, 0)
    power = dispatched(jax_powers.power, 0)
    svd = dispatched(jax_spectral.svd, 0)
    qr = staticmethod(jax_qr.qr)
    funm = staticmethod(jax_funm.funm)
    beside: Any = staticmethod(beside)
    frozen: Any = staticmethod(lax.stop_gradient)
    eigvals = staticmethod(jnp.linalg.eigvals)

    def is_traced(self, flat: Array) -> bool:
        # An array that spans processes is as unreadable as a tracer.
        return is_tracer(flat) or not getattr(
            flat, "is_fully_addressable", True
        )


BACKEND: TracingBackend = JaxBackend()

# %% [markdown]
# ## One leaf
#
# JAX transforms functions of *pytrees*: containers with arrays as leaves and
# everything else static. A tensor is a pytree with a single leaf, its buffer,
# however many sectors it has.
#
# The $S$ of a complex tensor is real, but [its tangent is not](02_rules.py),
# and JAX gives a tangent the type of its value. So **under a trace, $S$ and
# $W$ have the type of the tensor**, with an imaginary part of zero. Outside
# they are real. A loop must get back the type that it was given, so such a
# factor, and whatever real tensor is made from it, turns complex as it enters.

# %% tags=["export"] module="tenet.pytree"
"""Registration of SymmetricTensor with JAX."""

from jax import export

import tenet
from tenet.ops.construct import Labelled, LabelledBlocks
from tenet.structure.layout import Structure


def flatten(t: SymmetricTensor) -> tuple[tuple[Array], Structure]:
    """The one leaf of a tensor, and its static part."""
    leaf = t.data
    if t._from_complex:
        leaf = leaf.astype(np.promote_types(leaf.dtype, np.complex64))
    return (leaf,), t.structure


def unflatten(structure: Structure, leaves: Any) -> SymmetricTensor:
    # JAX also passes batches and placeholders, so nothing can be checked.
    (leaf,) = leaves
    if type(leaf) is np.ndarray and leaf.flags.writeable:
        leaf = leaf.copy()
    return wrap(structure, leaf)


def register() -> None:
    """Tell JAX how to take a tensor apart, and how to export its legs."""
    jax.tree_util.register_pytree_node(SymmetricTensor, flatten, unflatten)
    for kind in Labelled, LabelledBlocks:
        jax.tree_util.register_pytree_node(
            kind,
            lambda x: (list(x.values()), (type(x), x.structure, tuple(x))),
            lambda static, parts: static[0](static[1], zip(static[2], parts)),
        )
    export.register_pytree_node_serialization(
        SymmetricTensor,
        serialized_name="tenet.SymmetricTensor",
        serialize_auxdata=tenet.storage.legs.to_bytes,
        deserialize_auxdata=tenet.storage.legs.from_bytes,
    )


# %% [markdown]
# ## Two gradients
#
# `jax.grad` differentiates with respect to the stored numbers, and that is
# what an optimiser wants. It is not the gradient in the sense of geometry,
# because the inner product weighs each sector by $d_c$. For line searches, and
# to agree with the gradient of the dense array, we want the $g$ for which
#
# $$df = \operatorname{Re}\,\langle g, dt\rangle .$$
#
# It is the conjugate of JAX's, divided by $d_c$.

# %% tags=["export"] module="tenet.ad"
"""Gradients with respect to the inner product of tensors."""

from tenet.ops.arithmetic import weighted
from tenet.tensor import enable_jax

enable_jax()


def as_direction(gradient: Any) -> Any:
    def convert(g: Any) -> Any:
        if not isinstance(g, SymmetricTensor):
            return g.conj() if jnp.iscomplexobj(g) else g
        return wrap(g.structure, weighted(g.structure, g.data.conj(), -1.0))

    return jax.tree.map(
        convert, gradient, is_leaf=lambda x: isinstance(x, SymmetricTensor)
    )


def value_and_grad(
    function: Callable[..., Any], *args: Any, **kwargs: Any
) -> Callable[..., tuple[Any, Any]]:
    """Like ``jax.value_and_grad``, with the gradient of `grad`."""
    stored = jax.value_and_grad(function, *args, **kwargs)

    @functools.wraps(function)
    def geometric(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        value, gradient = stored(*args, **kwargs)
        return value, as_direction(gradient)

    return geometric


def grad(
    function: Callable[..., Any],
    argnums: int | Sequence[int] = 0,
    has_aux: bool = False,
    **kwargs: Any,
) -> Callable[..., Any]:
    """Like ``jax.grad``, but ``inner(g, d).real`` is the derivative along d.

    So ``-g`` is the direction of steepest descent, and ``g.to_dense()`` is
    the gradient of the dense array. Plain complex arrays among the
    arguments get the same, conjugated, convention.

    Examples
    --------
    >>> t = tenet.identity(GradedSpace.new(SU2, {SU2Sector(2): 1}))
    >>> g = tenet.ad.grad(lambda t: tenet.norm(t) ** 2 / 2)(t)
    >>> tenet.allclose(g, t)
    True
    """
    both = value_and_grad(function, argnums, has_aux, **kwargs)

    @functools.wraps(function)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient


# %%
from tenet import GradedSpace
from tenet.symmetry import SU2, SU2Sector

v = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(2): 1})
t = tenet.identity(v).to_backend("jax")


def half_square(t: SymmetricTensor) -> Array:
    return tenet.norm(t) ** 2 / 2


assert np.allclose(jax.grad(half_square)(t).data, [1, 3])
assert np.allclose(grad(half_square)(t).data, [1, 1])
