# %% [markdown]
# # Handing JAX a rule
#
# We have [derivatives](02_rules.py) of our own, and JAX must use them. Its
# usual tool for that is `jax.custom_jvp`, which falls short in two ways. It
# has one rule for both modes, where ours differ. And it is only a wrapper
# around a function, which JAX takes off when it splits a loop for reverse
# mode. A second derivative through `lax.scan` then never sees the rule.
#
# JAX cannot look into a [primitive](00_internals.py), so its rules stay with
# it. This chapter makes three, and each rule for a factorization or a matrix
# function goes through one of them.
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

from tenet.backends.jax.internals import (
    Arrays,
    Function,
    Operation,
    define_primitive,
    fill_zeros,
    is_unknown,
    is_zero,
    own_settings,
)
from tenet.backends.jax.rules import Rule
from tenet.backends.jax.unbatched import fold_batch
from tenet.blocks.packing import Array


# %% tags=["export"]
def with_rule(function: Function, rule: Function) -> Function:
    """`function`, with a `rule` in the form that ``custom_jvp`` takes."""
    function = jax.jit(own_settings()(function))

    def wrapped(*args: Array) -> Any:
        """Call the primitive, and nest its results as `function` does."""
        with own_settings():
            tree = jax.tree.structure(jax.eval_shape(function, *args))
        leaves = call_with_rule(*args, function=function, rule=rule)
        return jax.tree.unflatten(tree, leaves)

    return wrapped


def _apply_rule(
    primals: Arrays, tangents: Arrays, function: Function, rule: Function
) -> tuple[Arrays, Arrays]:
    """The results and their tangents, as the rule gives them."""
    found, changes = rule(tuple(primals), tuple(fill_zeros(tangents)))
    return jax.tree.leaves(found), jax.tree.leaves(changes)


call_with_rule: Operation = define_primitive(
    "tenet_with_rule",
    run=lambda *x, function, rule: jax.tree.leaves(function(*x)),
    batch=lambda *x, function, rule: call_with_rule(
        *x, function=jax.vmap(function), rule=jax.vmap(rule)
    ),
    jvp=_apply_rule,
)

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
def tangents_by_rule(
    rule_at: Callable[..., Rule], point: Arrays, da: Array, factors: Arrays
) -> Arrays:
    """The tangents of the `factors`, which are members of `point`."""
    return tangent_map(
        *point,
        da,
        forward=lambda point, *args: rule_at(*point).forward(*args),
        reverse=lambda point, *args: rule_at(*point).reverse(*args),
        places=tuple([x is y for x in point].index(True) for y in factors),
    )


def _tangent_map_transpose(
    cotangents: Arrays, args: Arrays, reverse: Function, **_: Any
) -> Arrays:
    """Pull the cotangents back by the rule's `reverse`."""
    *point, da = args
    (zero,) = fill_zeros([da])
    return [None] * len(point) + [reverse(point, cotangents, zero)]


# %% [markdown]
# If the point itself has a tangent, a second derivative is under way, and we
# let JAX differentiate the rule's own lines.


# %% tags=["export"]
def _tangent_map_jvp(primals: Arrays, tangents: Arrays, **params: Any) -> Any:
    """Differentiate in the tangent alone, or in the point too."""
    *point, da = primals
    if all(map(is_zero, tangents[:-1])):
        return [tangent_map(*point, x, **params) for x in (da, tangents[-1])]
    return jax.jvp(
        lambda *x: params["forward"](x[:-1], x[-1], True),
        list(primals),
        fill_zeros(tangents),
    )


tangent_map: Operation = define_primitive(
    "tenet_tangents",
    run=lambda *x, forward, **_: forward(x[:-1], x[-1], False),
    batch=lambda *x, forward, reverse, places: tangent_map(
        *x,
        forward=jax.vmap(forward, (0, 0, None)),
        reverse=jax.vmap(reverse),
        places=places,
    ),
    types=lambda *x, places, **_: [x[i] for i in places],
    jvp=_tangent_map_jvp,
    transpose=_tangent_map_transpose,
)

# %% [markdown]
# ## A matrix function and all its derivatives
#
# The $k$-th *Fréchet derivative* of a matrix function $f(A)$ takes $k$
# directions, and is linear in each:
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
def matrix_function(evaluate: Function, a: Array, hints: Arrays = ()) -> Array:
    """f of a stack, given ``evaluate(*hints, a, *directions)``."""
    return frechet(*hints, a, evaluate=evaluate, hint_count=len(hints))[0]


def _frechet_jvp(primals: Arrays, tangents: Arrays, **params: Any) -> Any:
    """Add a direction for the matrix, and replace one for each direction."""
    (found,) = frechet(*primals, **params)
    first, terms = params["hint_count"], []
    for i, tangent in enumerate(tangents):
        if i >= first and not is_zero(tangent):
            others = [x for j, x in enumerate(primals) if j != i or j == first]
            terms += frechet(*others, tangent, **params)
    return [found], [functools.reduce(jnp.add, terms or [0 * found])]


def _frechet_transpose(
    cotangents: Arrays, args: Arrays, **params: Any
) -> Arrays:
    """Use the transposed cotangent as the missing direction."""
    known = [x for x in args if not is_unknown(x)]
    (found,) = frechet(*known, cotangents[0].mT, **params)
    return [found.mT if is_unknown(x) else None for x in args]


frechet: Operation = define_primitive(
    "tenet_frechet",
    run=lambda *x, evaluate, hint_count: [evaluate(*x)],
    batch=lambda *x, **params: fold_batch(frechet, x, **params),
    types=lambda *x, evaluate, hint_count: [x[hint_count]],
    jvp=_frechet_jvp,
    transpose=_frechet_transpose,
)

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
