# %% [markdown]
# # Tensors on JAX
#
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
# factor, and any diagonal tensor made from it, turns complex as it enters.

# %% tags=["export"] module="tenet.pytree"
"""Registration of SymmetricTensor with JAX."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import export

import tenet
from tenet.backends import registry
from tenet.backends.jax.internals import Arrays
from tenet.blocks.packing import Array
from tenet.blocks.storage import Blocks
from tenet.ops.construct import Labelled, LabelledBlocks
from tenet.structure.layout import Structure
from tenet.tensor import SymmetricTensor, wrap


def _flatten(t: SymmetricTensor) -> tuple[tuple[Array], Structure]:
    """The one leaf of a tensor, and its static part."""
    leaf = t.data
    if t.blocks.of_complex_map:
        leaf = leaf.astype(np.promote_types(leaf.dtype, np.complex64))
    return (leaf,), t.structure


def _unflatten(structure: Structure, leaves: Arrays) -> SymmetricTensor:
    """The tensor with this leaf."""
    # JAX also passes batches and placeholders, so nothing can be checked.
    (leaf,) = leaves
    if type(leaf) is np.ndarray and leaf.flags.writeable:
        leaf = leaf.copy()
    return wrap(structure, Blocks(structure.packing, leaf))


def register() -> None:
    """Tell JAX how to take a tensor apart, and how to export its legs."""
    jax.tree_util.register_pytree_node(SymmetricTensor, _flatten, _unflatten)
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


# %%
from tenet import GradedSpace
from tenet.symmetry import SU2, SU2Sector

jax.config.update("jax_enable_x64", True)
v = GradedSpace.new(SU2, {SU2Sector(0): 1, SU2Sector(2): 1})
t = tenet.identity(v).to_backend("jax")


def half_square(t: SymmetricTensor) -> Array:
    return tenet.norm(t) ** 2 / 2


assert np.allclose(jax.grad(half_square)(t).data, [1, 3])
assert np.allclose(grad(half_square)(t).data, [1, 1])
