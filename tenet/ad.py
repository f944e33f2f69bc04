# Exported from notebooks/7_jax/12_pytree.py
"""Gradients with respect to the inner product of tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp

from tenet.backends import registry
from tenet.blocks.packing import Array
from tenet.ops.arithmetic import weighted
from tenet.tensor import SymmetricTensor, wrap

registry.enable_jax()


def _as_direction(gradient: Any) -> Any:
    """A pytree of JAX's gradients, as geometric ones."""

    def convert(g: Array) -> Array:
        """One tensor or array."""
        if not isinstance(g, SymmetricTensor):
            return g.conj() if jnp.iscomplexobj(g) else g
        blocks = g.blocks.with_array(g.blocks.array.conj())
        return weighted(wrap(g.structure, blocks), -1.0)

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
        """The value and the gradient."""
        value, gradient = stored(*args, **kwargs)
        return value, _as_direction(gradient)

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
        """The gradient, and any auxiliary result."""
        value, found = both(*args, **kwargs)
        return (found, value[1]) if has_aux else found

    return gradient
