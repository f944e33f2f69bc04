# %% [markdown]
# # Teaching JAX a new operation
#
# JAX *traces* a Python function: it calls it with stand-ins for the arrays,
# called *tracers*, and records what is done to them. The record is a list of
# *primitives*, such as `add` and `sin`. To compile, differentiate or `vmap`
# the function, JAX goes through the list and asks each primitive for its rule.
#
# This part adds six primitives. JAX does not promise to keep the means for
# that from one version to the next, so they are all in this one module, and
# `tests/backends/jax/test_internals.py` says which of them has changed.
#
# ## Settings
#
# JAX has global settings that change what a line means. A user may forbid
# mixing types or ranks, and a GPU by default multiplies with a third of the
# digits. Those choices are for the user's own code, so every kernel of ours is
# traced under fixed ones.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.internals"
"""All that tenet uses of JAX's private and experimental interfaces."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.blocks.packing import Array, DType

# %% tags=["export"]
Arrays: TypeAlias = Sequence[Array]
Function: TypeAlias = Callable[..., Any]
Operation: TypeAlias = Callable[..., list[Array]]


@contextlib.contextmanager
def own_settings() -> Iterator[None]:
    """NumPy's promotion rules, and products at full precision."""
    with (
        jax.numpy_dtype_promotion("standard"),
        jax.numpy_rank_promotion("allow"),
        jax.default_matmul_precision("highest"),
    ):
        yield


# %% [markdown]
# ## Arrays without entries
#
# A rule meets three things that stand for an array. One is the tracer. The
# second is a *symbolic zero*: a derivative that JAX knows to be zero, and does
# not store. The third turns up in reverse mode, where JAX *transposes* each
# linear operation. The arguments in which it is linear are then *unknown*.
#
# Each has an `ArrayType`, which holds its shape, its type of number, and the
# way that it is spread over devices.

# %% tags=["export"]
ArrayType: TypeAlias = Any  # JAX's ShapedArray


def is_tracer(x: Array) -> bool:
    """Whether jit, grad or vmap hides the entries of `x`."""
    return isinstance(x, jax.core.Tracer)


def is_zero(tangent: Array) -> bool:
    """Whether this is a symbolic zero."""
    return type(tangent) is ad.Zero


def is_unknown(x: Array) -> bool:
    """Whether an operation is being transposed in this argument."""
    return bool(ad.is_undefined_primal(x))


def fill_zeros(arrays: Arrays) -> list[Array]:
    """The arrays, with actual zeros for symbolic zeros and for unknowns."""
    arrays = [ad.Zero(x.aval) if is_unknown(x) else x for x in arrays]
    return list(map(ad.instantiate_zeros, arrays))


def _transpose_rule(transpose: Function) -> Function:
    """A rule that calls ``transpose(cotangents, args, **params)``."""

    @own_settings()
    def rule(cotangents: Arrays, *args: Array, **params: Any) -> Any:
        """Transpose, unless there is nothing to pull back."""
        if all(map(is_zero, cotangents)):
            return [None] * len(args)
        return transpose(fill_zeros(cotangents), args, **params)

    return rule


def resized(x: ArrayType, size: int, dtype: DType) -> ArrayType:
    """The type `x`, with another length of its last axis and another dtype."""
    return x.update(shape=(*x.shape[:-1], size), dtype=dtype)


# %% [markdown]
# ## Lowering
#
# To *lower* a program is to translate it for the compiler of one device. Only
# then is it known where the program will run, and so whether it may call back
# into Python.


# %% tags=["export"]
class Lowering(NamedTuple):
    """What is known about a program when it is lowered."""

    devices: int  # over which the compiler may spread an array
    in_shard_map: bool  # then each device has its own arrays
    exported: bool
    cached: bool  # on disk, for other processes


def _lowering_of(context: mlir.LoweringRuleContext) -> Lowering:
    """The facts that we need from JAX's own record."""
    axes: Any = context.module_context.axis_context
    in_shard_map = isinstance(axes, mlir.SPMDAxisContext)
    return Lowering(
        devices=1 if in_shard_map else axes.num_devices,
        in_shard_map=in_shard_map,
        exported=context.module_context.lowering_parameters.for_export,
        cached=bool(jax.config.jax_compilation_cache_dir),  # type: ignore[attr-defined]
    )


def _lowering_rule(choose: Function) -> Function:
    """A rule that lowers ``choose(lowering, *types, **params)``."""

    def lower(context: Any, *args: Any, **params: Any) -> Any:
        """Make the choice, and lower that function."""
        run = choose(_lowering_of(context), *context.avals_in, **params)
        return mlir.lower_fun(own_settings()(run))(context, *args)

    return lower


def python_callback(fill: Function, types: Sequence[ArrayType]) -> Function:
    """A JAX function of one array; NumPy's ``fill(array, results)`` is run."""

    def on_host(_: object, results: Arrays, array: Array) -> None:
        """View the program's buffers as NumPy arrays."""
        fill(np.asarray(array), list(map(np.asarray, results)))

    shapes = [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in types]
    callback: Function = buffer_callback(on_host, shapes)
    return callback


# %% [markdown]
# ## A primitive from its parts
#
# A primitive takes arrays, and as keywords some constant *parameters*. Each of
# its parts gets those keywords too.
#
# | Part | Takes | Returns |
# |---|---|---|
# | `run` | the arrays | the list of results |
# | `batch` | the arrays, with a `vmap`'s axis first | the results, likewise |
# | `types` | the arrays' types | the results' types |
# | `jvp` | the lists of arrays and of tangents | those of the results |
# | `transpose` | the lists of cotangents and of arrays | see below |
# | `on_cpu` | a `Lowering`, and the arrays' types | what to run instead |
#
# A *tangent* is a small change of an array, and a *cotangent* is the gradient
# with respect to one. `transpose` returns a cotangent for each unknown
# argument, and None for the others. Without `types`, we trace `run` to find
# them.


# %% tags=["export"]
def define_primitive(
    name: str,
    run: Function,
    batch: Function,
    types: Function | None = None,
    jvp: Function | None = None,
    transpose: Function | None = None,
    on_cpu: Function | None = None,
) -> Operation:
    """A function like `run`, which JAX transforms by the rules given."""
    run, primitive = own_settings()(run), Primitive(name)

    def traced_types(*args: ArrayType, **params: Any) -> Any:
        """Find the types of the results by tracing."""
        function = functools.partial(run, **params)
        return jax.make_jaxpr(function)(*args).out_avals

    def batched(args: Arrays, axes: Sequence[int], **params: Any) -> Any:
        """Give every argument the mapped axis, in front."""
        results = batch(*jax.vmap(lambda *x: x, tuple(axes))(*args), **params)
        return results, [0] * len(results)

    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(types or traced_types)
    batching.primitive_batchers[primitive] = batched
    mlir.register_lowering(primitive, mlir.lower_fun(run))
    if jvp:
        ad.primitive_jvps[primitive] = own_settings()(jvp)
    if transpose:
        ad.primitive_transposes[primitive] = _transpose_rule(transpose)
    if on_cpu:
        mlir.register_lowering(primitive, _lowering_rule(on_cpu), "cpu")
    return primitive.bind


# %% [markdown]
# As a first primitive, take the reversal of a vector. It is linear, so a
# tangent is reversed too, and it is its own transpose. The record shows one
# operation for the function, and one more for its gradient.

# %%
reverse = define_primitive(
    "reverse",
    run=lambda x: [x[..., ::-1]],
    batch=lambda x: reverse(x),
    jvp=lambda x, dx: (reverse(*x), reverse(*dx)),
    transpose=lambda cotangents, _: reverse(*cotangents),
)
x = np.arange(3, dtype="float32")
gradient = jax.grad(lambda y: x @ reverse(y)[0])
record = [step.primitive.name for step in jax.make_jaxpr(gradient)(x).eqns]
print(record)
assert record.count("reverse") == 2
assert np.array_equal(jax.jit(gradient)(x), [2, 1, 0])
assert np.array_equal(jax.vmap(reverse)(np.eye(3))[0], np.eye(3)[::-1])
