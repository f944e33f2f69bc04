# Exported from notebooks/7_jax/11_backend.py
"""Gradients with respect to the inner product of tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tenet.ops.arithmetic import weighted
from tenet.tensor import SymmetricTensor, enable_jax, wrap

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
