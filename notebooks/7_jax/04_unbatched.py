# %% [markdown]
# # One matrix at a time
#
# JAX shares a batch of LAPACK calls among its threads, and before version
# 0.11.2 the thread that asked just waits for the others. If every thread asks
# at once, which on two cores takes only two batches, they all wait for ever.
#
# There a sizeable batch must become a loop. Writing the loop is no cure, since
# `vmap` would put a new batch inside it. So we use a primitive again, meaning
# "this kernel, on every matrix of a stack". Under `vmap` the stack just gets
# higher, and a derivative is the same primitive with another kernel. The loop
# is written last, when the program is compiled.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.unbatched"
"""Kernels that call LAPACK, kept from deadlocking JAX's thread pool."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.backends.jax.stacks import own_settings
from tenet.blocks.packing import Array

# %% tags=["export"]
each_p = Primitive("tenet_each")
each_p.multiple_results = True


def each(kernel: Any, *stacks: Array) -> Sequence[Array]:
    """``kernel(*stacks)``, which treats the matrices of a stack separately."""
    kernel = own_settings()(kernel)
    if jax.__version_info__ >= (0, 11, 2):
        return list(kernel(*stacks))
    as_list = jax.jit(lambda *x: list(kernel(*x)))
    return list(each_p.bind(*stacks, kernel=as_list))


def at_once(*stacks: Array, kernel: Any) -> Any:
    return kernel(*stacks)


def in_a_loop(*stacks: Array, kernel: Any) -> Any:
    found = lax.map(lambda x: kernel(*x), [x[:, None] for x in stacks])
    return [x[:, 0] for x in found]


def lower_each(context: Any, *stacks: Any, kernel: Any) -> Any:
    count, *shape = context.avals_in[0].shape
    shared_out = count > 1 and count * math.prod(shape) * max(shape) > 8000
    # A loop would gather a stack that is spread over devices.
    devices = getattr(context.module_context.axis_context, "num_devices", 1)
    run = in_a_loop if shared_out and devices == 1 else at_once
    return mlir.lower_fun(run)(context, *stacks, kernel=kernel)


# %% [markdown]
# Under `vmap` we fold the new axis into the stack, and unfold the results.


# %% tags=["export"]
def folded(function: Any, args: Any, axes: Any) -> Any:
    """The `vmap` of a function of stacks, with the new axis first."""
    stacks = jax.vmap(lambda *x: x, tuple(axes))(*args)
    both = stacks[0].shape[:2]
    found = function(*[lax.collapse(x, 0, 2) for x in stacks])
    return jax.tree.map(lambda x: x.reshape(*both, *x.shape[1:]), found)


def each_batched(args: Any, axes: Any, *, kernel: Any) -> Any:
    found = folded(functools.partial(each, kernel), args, axes)
    return found, [0] * len(found)


# %% [markdown]
# The derivative along a tangent is a kernel like any other: it takes the
# matrices and their tangents. That kernel is linear in the tangents, so
# reverse mode may transpose it, which gives a third kernel. Each of them
# factorizes the matrix afresh, and that is the price of this detour.


# %% tags=["export"]
def each_jvp(primals: Any, tangents: Any, *, kernel: Any) -> Any:
    def pushed(*x: Array) -> Any:
        return jax.jvp(kernel, x[: len(primals)], x[len(primals) :])[1]

    def values(*x: Array) -> Any:  # a rule may put floors under them
        return jax.jvp(kernel, x, x)[0]

    tangents = map(ad.instantiate_zeros, tangents)
    return each(values, *primals), each(pushed, *primals, *tangents)


def each_transposed(cotangents: Any, *args: Any, kernel: Any) -> Any:
    linear = list(map(ad.is_undefined_primal, args))
    points = [
        ad.instantiate_zeros(ad.Zero(x.aval)) if unknown else x
        for x, unknown in zip(args, linear)
    ]

    def pulled(*x: Array) -> Any:
        def of_linear(*unknowns: Array) -> Any:
            rest = iter(unknowns)
            return kernel(*[next(rest) if k else y for y, k in zip(x, linear)])

        _, pull = jax.vjp(of_linear, *itertools.compress(x, linear))
        return pull(list(x[len(args) :]))

    found = iter(each(pulled, *points, *map(ad.instantiate_zeros, cotangents)))
    return [next(found) if unknown else None for unknown in linear]


each_p.def_impl(at_once)
each_p.def_abstract_eval(
    lambda *stacks, kernel: jax.make_jaxpr(kernel)(*stacks).out_avals
)
mlir.register_lowering(each_p, mlir.lower_fun(at_once))
mlir.register_lowering(each_p, lower_each, "cpu")
batching.primitive_batchers[each_p] = each_batched
ad.primitive_jvps[each_p] = each_jvp
ad.primitive_transposes[each_p] = each_transposed


# %%
import jax.numpy as jnp
import numpy as np

jax.config.update("jax_enable_x64", True)


def guarded(a: Array) -> Array:
    return jnp.sum(a * each(jnp.linalg.qr, a)[0])


def plain(a: Array) -> Array:
    return jnp.sum(a * jnp.linalg.qr(a)[0])


batch = np.random.default_rng(0).normal(size=(3, 2, 20, 20))
gradients = jax.jit(jax.vmap(jax.grad(guarded)))(batch)
assert np.allclose(gradients[1], jax.jit(jax.grad(plain))(batch[1]))
