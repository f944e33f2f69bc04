# %% [markdown]
# # Handing JAX a rule
#
# We have [derivatives](02_rules.py) of our own, and JAX must use them. Its
# usual tool for that is `jax.custom_jvp`, which falls short in two ways. It
# has one rule for both modes, where ours differ. And it is only a wrapper
# around a function, which JAX takes off when it splits a loop for reverse
# mode. A second derivative through `lax.scan` then never sees the rule.
#
# A *primitive* is an operation that JAX cannot look into, so its rules stay
# with it. This chapter makes three, and each rule for a factorization or a
# matrix function goes through one of them.
#
# ## A function with its own rule
#
# The first is `custom_jvp` made permanent. The function and its rule travel as
# parameters of the primitive, and under `vmap` both are simply mapped.

# %% tags=["export", "hide-input"] module="tenet.backends.jax.primitives"
"""Three ways to give a JAX function a derivative that no loop strips off."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tenet.backends.jax.rules import Arrays, Rule
from tenet.backends.jax.stacks import own_settings
from tenet.backends.jax.unbatched import folded
from tenet.blocks.packing import Array


# %% tags=["export"]
def new_primitive(name: str, run: Any, types: Any = None) -> Primitive:
    """A primitive that computes the list ``run(*arrays, **parameters)``.

    A function for the `types` of the results saves tracing `run`.
    """

    def traced_types(*avals: Any, **parameters: Any) -> Any:
        function = functools.partial(run, **parameters)
        return jax.make_jaxpr(function)(*avals).out_avals

    run, primitive = own_settings()(run), Primitive(name)
    primitive.multiple_results = True
    primitive.def_impl(run)
    primitive.def_abstract_eval(types or traced_types)
    mlir.register_lowering(primitive, mlir.lower_fun(run))
    return primitive


def batch_first(args: Any, axes: Any) -> Any:
    """The arguments of a `vmap`, each with the mapped axis in front."""
    return jax.vmap(lambda *x: x, tuple(axes))(*args)


# %% tags=["export"]
ruled_p = new_primitive(
    "tenet_ruled", lambda *x, function, rule: jax.tree.leaves(function(*x))
)


def with_rule(function: Callable[..., Any], rule: Callable[..., Any]) -> Any:
    """`function`, with a `rule` in the form that ``custom_jvp`` takes."""
    function, rule = jax.jit(own_settings()(function)), own_settings()(rule)

    def ruled(*args: Array) -> Any:
        with own_settings():
            tree = jax.tree.structure(jax.eval_shape(function, *args))
        leaves = ruled_p.bind(*args, function=function, rule=rule)
        return jax.tree.unflatten(tree, leaves)

    return ruled


def ruled_jvp(primals: Any, tangents: Any, *, function: Any, rule: Any) -> Any:
    """Apply the rule."""
    found, changes = rule(
        tuple(primals), tuple(map(ad.instantiate_zeros, tangents))
    )
    return jax.tree.leaves(found), jax.tree.leaves(changes)


def ruled_batched(args: Any, axes: Any, *, function: Any, rule: Any) -> Any:
    """Map both the function and its rule."""
    found = ruled_p.bind(
        *batch_first(args, axes),
        function=jax.vmap(function),
        rule=jax.vmap(rule),
    )
    return found, [0] * len(found)


ad.primitive_jvps[ruled_p] = ruled_jvp
batching.primitive_batchers[ruled_p] = ruled_batched

# %% [markdown]
# To see the difference, give the identity the false derivative 10, and take
# the second derivative of its cube in a loop of one step. The rule makes that
# $6\cdot10^2$ at $x = 1$.


# %%
def curvature(identity: Callable) -> float:
    def cube(x: Array) -> Array:
        return jax.lax.scan(lambda y, _: (identity(y) ** 3, 0), x, length=1)[0]

    return float(jax.grad(jax.grad(cube))(1.0))


wrapped = jax.custom_jvp(lambda x: x)
wrapped.defjvp(lambda x, dx: (wrapped(*x), 10 * dx[0]))
ours = with_rule(lambda x: x, lambda x, dx: (ours(*x), 10 * dx[0]))
print(f"custom_jvp: {curvature(wrapped)}, with_rule: {curvature(ours)}")
assert curvature(ours) == 600

# %% [markdown]
# ## One linear map for each mode
#
# JAX gets reverse mode by running the forward rule, and then *transposing*
# each linear operation that the tangent went through. So the second primitive
# is the whole of a `Rule`: it evaluates as `forward`, and it transposes as
# `reverse`. Its arguments are the `point` at which the rule is built, and last
# the tangent.

# %% tags=["export"]
modes_p = new_primitive(
    "tenet_tangents",
    lambda *x, forward, reverse, like: forward(x[:-1], x[-1], False),
    lambda *x, forward, reverse, like: [x[i] for i in like],
)


def in_both_modes(
    rule_at: Callable[..., Rule], point: Arrays, da: Array, like: Arrays
) -> Arrays:
    """The tangents of the factors `like`, which are members of `point`."""

    def forward(point: Arrays, da: Array, nested: bool) -> Arrays:
        return rule_at(*point).forward(da, nested)

    def reverse(point: Arrays, cotangents: Arrays, da: Array) -> Array:
        return rule_at(*point).reverse(cotangents, da)

    places = tuple([x is y for x in point].index(True) for y in like)
    return list(
        modes_p.bind(*point, da, forward=forward, reverse=reverse, like=places)
    )


@own_settings()
def modes_transposed(
    cotangents: Any, *args: Any, reverse: Any, **_: Any
) -> Any:
    """Pull the cotangents back by the rule's `reverse`."""
    *point, da = args
    zero = ad.instantiate_zeros(ad.Zero(da.aval))
    cotangents = list(map(ad.instantiate_zeros, cotangents))
    return [None] * len(point) + [reverse(point, cotangents, zero)]


# %% [markdown]
# If the point itself has a tangent, a second derivative is under way, and we
# let JAX differentiate the rule's own lines.


# %% tags=["export"]
@own_settings()
def modes_jvp(primals: Any, tangents: Any, **parameters: Any) -> Any:
    """Differentiate in the tangent alone, or in the point too."""
    if all(type(tangent) is ad.Zero for tangent in tangents[:-1]):
        return [
            modes_p.bind(*primals[:-1], da, **parameters)
            for da in (primals[-1], tangents[-1])
        ]
    return jax.jvp(
        lambda *x: parameters["forward"](x[:-1], x[-1], True),
        list(primals),
        list(map(ad.instantiate_zeros, tangents)),
    )


def modes_batched(
    args: Any, axes: Any, *, forward: Any, reverse: Any, like: Any
) -> Any:
    """Map both directions of the rule."""
    found = modes_p.bind(
        *batch_first(args, axes),
        forward=lambda point, da, nested: jax.vmap(
            functools.partial(forward, nested=nested)
        )(point, da),
        reverse=jax.vmap(reverse),
        like=like,
    )
    return found, [0] * len(found)


ad.primitive_transposes[modes_p] = modes_transposed
ad.primitive_jvps[modes_p] = modes_jvp
batching.primitive_batchers[modes_p] = modes_batched

# %% [markdown]
# ## A matrix function and all its derivatives
#
# The $k$-th derivative of a matrix function $f(A)$ takes $k$ directions, and
# is linear in each:
#
# $$L(A; E_1, \dots, E_k) = \partial_{t_1}\cdots\partial_{t_k}
# f(A + t_1E_1 + \dots + t_kE_k)\big|_{t = 0}.$$
#
# This family is closed. Differentiating in $A$ adds a direction. Transposing
# in one direction gives the same $L$ again, because
# $\operatorname{tr}\,E_0\,L(A; E_1, \dots, E_k)$ is symmetric in all the $E$.
# So if we can *evaluate* every $L$, by whatever loops and branches, then the
# third primitive has every derivative in every mode. Ahead of $A$ it may take
# some `hints`, which help to evaluate it and have no derivative.

# %% tags=["export"]
frechet_p = new_primitive(
    "tenet_frechet",
    lambda *x, evaluate, hint_count: [evaluate(*x)],
    lambda *x, evaluate, hint_count: [x[hint_count]],
)


def matrix_function(evaluate: Any, a: Array, hints: Arrays = ()) -> Array:
    """f of a stack, given ``evaluate(*hints, a, *directions)``."""
    return frechet_p.bind(*hints, a, evaluate=evaluate, hint_count=len(hints))[
        0
    ]


def frechet_jvp(primals: Any, tangents: Any, **parameters: Any) -> Any:
    """Add a direction for the matrix, and replace one for each direction."""
    bind = functools.partial(frechet_p.bind, **parameters)
    (found,), first, terms = bind(*primals), parameters["hint_count"], []
    for i, tangent in enumerate(tangents):
        if i >= first and type(tangent) is not ad.Zero:
            others = primals if i == first else primals[:i] + primals[i + 1 :]
            terms += bind(*others, tangent)
    return [found], [functools.reduce(jnp.add, terms or [0 * found])]


def frechet_transposed(cotangents: Any, *args: Any, **parameters: Any) -> Any:
    """Use the transposed cotangent as the missing direction."""
    linear = list(map(ad.is_undefined_primal, args))
    known = [x for x, unknown in zip(args, linear) if not unknown]
    direction = ad.instantiate_zeros(cotangents[0]).mT
    (found,) = frechet_p.bind(*known, direction, **parameters)
    return [found.mT if unknown else None for unknown in linear]


def frechet_batched(args: Any, axes: Any, **parameters: Any) -> Any:
    """Fold the mapped axis into the stack."""
    bind = functools.partial(frechet_p.bind, **parameters)
    return folded(bind, args, axes), [0]


ad.primitive_jvps[frechet_p] = frechet_jvp
ad.primitive_transposes[frechet_p] = frechet_transposed
batching.primitive_batchers[frechet_p] = frechet_batched

# %% [markdown]
# For the square, the whole family is $A^2$, $AE + EA$, $E_1E_2 + E_2E_1$, and
# then zero.

# %%
import numpy as np


def square(a: Array, *directions: Array) -> Array:
    if not directions:
        return a @ a
    x, y, *more = (a, *directions) if len(directions) == 1 else directions
    return 0 * a if more else x @ y + y @ x


a = np.arange(4.0).reshape(1, 2, 2)
found, truth = (
    jax.jacrev(jax.grad(lambda a, f=f: (f(a) ** 2).sum()))(a)
    for f in (functools.partial(matrix_function, square), square)
)
assert np.array_equal(found, truth)

# %% [markdown]
# ## Exercises
#
# 1. Use `with_rule` to round a number while its gradient passes through
#    unchanged, as is done in training quantised networks.

# %% tags=["hide-cell"]
rounded = with_rule(jnp.round, lambda x, dx: (rounded(*x), dx[0]))
assert jax.value_and_grad(lambda x: rounded(x) ** 2)(2.7) == (9, 6)
