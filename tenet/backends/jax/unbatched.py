# Exported from notebooks/7_jax/04_unbatched.py
"""Kernels that call LAPACK, kept from deadlocking JAX's thread pool."""

from __future__ import annotations

import itertools
import math
from typing import Any

import jax
from jax import lax

from tenet.backends.jax.internals import (
    Arrays,
    ArrayType,
    Function,
    Lowering,
    Operation,
    define_primitive,
    fill_zeros,
    is_unknown,
    own_settings,
)
from tenet.blocks.packing import Array


def per_matrix(kernel: Function, *stacks: Array) -> list[Array]:
    """``kernel(*stacks)``, which treats the matrices of a stack separately."""
    kernel = own_settings()(kernel)
    if jax.__version_info__ >= (0, 11, 2):
        return list(kernel(*stacks))
    return call_kernel(*stacks, kernel=jax.jit(lambda *x: list(kernel(*x))))


def _loop_if_large(
    lowering: Lowering, first: ArrayType, *_: ArrayType, kernel: Function
) -> Function:
    """The kernel, in a loop if JAX would share the stack among threads."""

    def in_a_loop(*stacks: Array) -> Arrays:
        """Run the kernel on stacks of one matrix."""
        found = lax.map(lambda x: kernel(*x), [x[:, None] for x in stacks])
        return [x[:, 0] for x in found]

    count, *shape = first.shape
    threaded = count > 1 and count * math.prod(shape) * max(shape) > 8000
    # A loop would gather a stack that is spread over devices.
    return in_a_loop if threaded and lowering.devices == 1 else kernel


def fold_batch(function: Function, stacks: Arrays, **params: Any) -> Arrays:
    """The `vmap` of a function of stacks, by making the stacks higher."""
    found = function(*[lax.collapse(x, 0, 2) for x in stacks], **params)
    return [x.reshape(*stacks[0].shape[:2], *x.shape[1:]) for x in found]


def _kernel_jvp(
    primals: Arrays, tangents: Arrays, kernel: Function
) -> tuple[Arrays, Arrays]:
    """The results and their tangents, each from a kernel of its own."""

    def pushforward(*x: Array) -> Any:
        """The results' tangents, from the arguments and then theirs."""
        return jax.jvp(kernel, x[: len(primals)], x[len(primals) :])[1]

    # The results too come from `jvp`, since a rule may put floors under them.
    found = per_matrix(lambda *x: jax.jvp(kernel, x, x)[0], *primals)
    return found, per_matrix(pushforward, *primals, *fill_zeros(tangents))


def _kernel_transpose(
    cotangents: Arrays, args: Arrays, kernel: Function
) -> Arrays:
    """The cotangents of the arguments in which the kernel is linear."""
    linear = list(map(is_unknown, args))

    def pullback(*x: Array) -> Any:
        """Those cotangents, from the arguments and the results' cotangents."""

        def of_unknowns(*unknowns: Array) -> Any:
            """The kernel, with its other arguments fixed."""
            rest = iter(unknowns)
            return kernel(*[next(rest) if k else y for y, k in zip(x, linear)])

        _, pull = jax.vjp(of_unknowns, *itertools.compress(x, linear))
        return pull(list(x[len(args) :]))

    found = iter(per_matrix(pullback, *fill_zeros(args), *cotangents))
    return [next(found) if unknown else None for unknown in linear]


call_kernel: Operation = define_primitive(
    "tenet_per_matrix",
    run=lambda *x, kernel: kernel(*x),
    batch=lambda *x, kernel: fold_batch(call_kernel, x, kernel=kernel),
    jvp=_kernel_jvp,
    transpose=_kernel_transpose,
    on_cpu=_loop_if_large,
)
