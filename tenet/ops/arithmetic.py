# Exported from notebooks/4_tensors/05_arithmetic.py
"""Sums, multiples, norms and inner products."""

from __future__ import annotations

import numbers
import operator
from typing import Any

import numpy as np

from tenet.arguments import as_tolerance
from tenet.backends.protocol import backend_of
from tenet.blocks.packing import (
    Array,
    promoted,
)
from tenet.structure.layout import (
    Structure,
)
from tenet.tensor import (
    SymmetricTensor,
    as_array,
    check_tensor,
    derived,
    stored,
    with_stored,
)


def remedy(a: Structure, b: Structure) -> str:
    """How to give a tensor on `b` the legs of `a`."""
    if (a.codomain, a.domain) == (b.codomain, b.domain):
        partner = dict(zip(a.out_axes + a.in_axes, b.out_axes + b.in_axes))
        order = tuple(partner[axis] for axis in range(len(a.legs)))
        return (
            f"To pair them as maps, take `transpose{order}` of the second; "
            "if it is an `adjoint`, `tenet.dagger` puts its codomain first"
        )
    if all(y.on(x.side) == x for x, y in zip(a.legs, b.legs)):
        return "`tenet.repartition` moves legs to the other side"
    if all(x[1:] == y[1:] for x, y in zip(a.legs, b.legs)):
        return "`tenet.embed` pads a tensor to larger spaces"
    return "`tenet.repartition` puts legs in another order and on other sides"


def check_same_legs(a: SymmetricTensor, b: SymmetricTensor, verb: str) -> None:
    """Raise unless the two tensors have the same leg at every axis."""
    check_tensor(a, b)
    if a.structure is b.structure or a.structure == b.structure:
        return
    problem = f"cannot {verb} tensors with different legs"
    for axis, (x, y) in enumerate(zip(a.legs, b.legs)):
        if x != y and a.ndim == b.ndim:
            raise ValueError(
                f"{problem}: axis {axis} is {x} on the first and {y} on the "
                f"second. {remedy(a.structure, b.structure)}"
            )
    raise ValueError(f"{problem}: {a.legs} and {b.legs}")


def add(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a + b``."""
    check_same_legs(a, b, "add")
    return derived(a.structure, operator.add(*promoted(a.data, b.data)), a, b)


def subtract(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a - b``."""
    check_same_legs(a, b, "subtract")
    return derived(a.structure, operator.sub(*promoted(a.data, b.data)), a, b)


def as_scalar(value: Any, t: SymmetricTensor) -> tuple[Any, SymmetricTensor]:
    """A scalar that leaves the precision of `t` alone, and `t` to match."""
    if isinstance(value, SymmetricTensor):
        raise TypeError("expected a scalar; tensors are composed with `@`")
    if not isinstance(value, numbers.Complex):
        value = as_array(value)
        if value.ndim:
            raise TypeError(f"expected a scalar, not shape {value.shape}")
        if type(value) is not np.ndarray:
            t, real = t.to_backend("jax"), value.dtype.kind != "c"
            precision = t.dtype.char
            kind = precision.lower() if real else precision.upper()
            return value.astype(kind), t
    return (complex if np.iscomplexobj(value) else float)(value), t


def scaled(t: SymmetricTensor, by: Any, scalar: Any) -> SymmetricTensor:
    """``by(t, scalar)``, entry by entry."""
    values = stored(t)
    if type(values) is not np.ndarray:
        values, scalar = promoted(values, scalar)
    return with_stored(t, by(values, scalar))


def multiply(t: SymmetricTensor, factor: Any) -> SymmetricTensor:
    if type(factor) is not float:
        factor, t = as_scalar(factor, t)
    return scaled(t, operator.mul, factor)


def divide(t: SymmetricTensor, divisor: Any) -> SymmetricTensor:
    divisor, t = as_scalar(divisor, t)
    if isinstance(divisor, numbers.Complex) and divisor == 0:
        raise ZeroDivisionError("division of a tensor by zero")
    return scaled(t, operator.truediv, divisor)


def weighted(structure: Structure, data: Array, power: float) -> Array:
    """The data, with each sector's entries times ``qdim**power``."""
    if structure.provider.abelian or not data.size:
        return data
    weights = (structure.labels.qdims**power).astype(data.dtype)
    return data * weights.repeat([m * n for m, n in structure.packing.shapes])


def norm(t: SymmetricTensor) -> Any:
    """The Frobenius norm, as the dense array would have it.

    Examples
    --------
    >>> quartet = GradedSpace.new(SU2, {SU2Sector(3): 1})
    >>> float(tenet.norm(tenet.identity(quartet)))
    2.0
    """
    check_tensor(t)
    return backend_of(t.data).norm(weighted(t.structure, t.data, 0.5))


def inner(a: SymmetricTensor, b: SymmetricTensor) -> Any:
    """``tr(a† b)``, for tensors with the same legs."""
    check_same_legs(a, b, "take the inner product of")
    x, y = promoted(a.data, weighted(b.structure, b.data, 1.0))
    return backend_of(x, y).dot(x, y)


def allclose(
    a: SymmetricTensor,
    b: SymmetricTensor,
    rtol: float | None = None,
    atol: float = 1e-12,
) -> bool:
    """Whether two tensors on the same legs are equal, to a tolerance.

    Stored entries may differ by `atol`, plus `rtol` times the largest entry
    of either tensor. By default `rtol` asks for half the digits of the less
    precise one. Different legs are an error, as in a sum.
    """
    check_same_legs(a, b, "compare")
    if rtol is None:
        rtol = max(float(np.finfo(t.dtype).eps) for t in (a, b)) ** 0.5
    rtol, atol = as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")
    x, y = np.asarray(a.data), np.asarray(b.data)
    with np.errstate(over="ignore", invalid="ignore"):
        gap, *sizes = (float(abs(z).max(initial=0)) for z in (x - y, x, y))
    return gap < np.inf and gap <= atol + rtol * max(sizes)
