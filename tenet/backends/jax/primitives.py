# Exported from notebooks/7_jax/05_primitives.py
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
