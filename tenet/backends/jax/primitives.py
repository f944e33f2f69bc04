# Exported from notebooks/7_jax/05_primitives.py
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
