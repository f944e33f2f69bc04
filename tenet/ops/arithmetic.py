# Exported from notebooks/4_tensors/05_algebra.py
"""Sums, multiples, norms and inner products."""

from __future__ import annotations

import numbers
import operator
from typing import Any

import numpy as np

from tenet.arguments import as_tolerance
from tenet.dense.backend import backend_of
from tenet.dense.packing import Array
from tenet.structure.layout import Structure
from tenet.tensor import (
    SymmetricTensor,
    as_array,
    check_tensor,
    derived,
    stored,
    with_stored,
)


def same_map(a: Structure, b: Structure) -> bool:
    """Equal but for the way in which the two sides interleave."""
    return a is b or (a.codomain, a.domain) == (b.codomain, b.domain)


def check_same_map(a: SymmetricTensor, b: SymmetricTensor, verb: str) -> None:
    check_tensor(a, b)
    if not same_map(a.structure, b.structure):
        raise ValueError(
            f"cannot {verb} tensors with different legs: {a.legs} and "
            f"{b.legs}; `repartition` or `embed` may make them agree"
        )


def add(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    check_same_map(a, b, "add")
    return derived(a.structure, a.buffer + b.buffer, a, b)


def subtract(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    check_same_map(a, b, "subtract")
    return derived(a.structure, a.buffer - b.buffer, a, b)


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
            return value.astype(
                precision.lower() if real else precision.upper()
            ), t
    return (complex if np.iscomplexobj(value) else float)(value), t


def keeps_real(t: SymmetricTensor, scalar: Any) -> bool:
    return t._real and not np.iscomplexobj(scalar)


def scaled(t: SymmetricTensor, by: Any, scalar: Any) -> SymmetricTensor:
    values = t.buffer if t._real else stored(t)
    return with_stored(t, by(values, scalar), keeps_real(t, scalar))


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
    weights = (structure.labels.qdims**power).astype(data.dtype.char.lower())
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
    return backend_of(t.buffer).norm(weighted(t.structure, t.buffer, 0.5))


def inner(a: SymmetricTensor, b: SymmetricTensor) -> Any:
    """``tr(a† b)``, for tensors with the same codomain and domain."""
    check_same_map(a, b, "take the inner product of")
    xp = backend_of(a.buffer, b.buffer).xp
    total = xp.vdot(a.buffer, weighted(b.structure, b.buffer, 1.0))
    return total if "c" in (a.dtype.kind, b.dtype.kind) else total.real


def allclose(
    a: SymmetricTensor,
    b: SymmetricTensor,
    rtol: float | None = None,
    atol: float = 1e-12,
) -> bool:
    """Whether two tensors are the same map, to a tolerance.

    Stored entries may differ by `atol`, plus `rtol` times the largest entry
    of either tensor. By default `rtol` asks for half the digits of the less
    precise one. Tensors on different legs are never close.
    """
    check_tensor(a, b)
    if rtol is None:
        rtol = max(float(np.finfo(t.dtype).eps) for t in (a, b)) ** 0.5
    rtol, atol = as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")
    if not same_map(a.structure, b.structure):
        return False
    x, y = np.asarray(a.data), np.asarray(b.data)
    with np.errstate(over="ignore", invalid="ignore"):
        gap, *sizes = (float(abs(z).max(initial=0)) for z in (x - y, x, y))
    return gap < np.inf and gap <= atol + rtol * max(sizes)
