# Exported from notebooks/4_tensors/05_arithmetic.py
"""Sums, multiples, norms and inner products."""

from __future__ import annotations

import numbers
import operator

import numpy as np

from tenet.arguments import as_tolerance
from tenet.backends.registry import (
    as_array,
    backend_of,
    common_backend,
    dtype_of,
)
from tenet.blocks.storage import Operation
from tenet.structure.layout import Structure
from tenet.tensor import (
    Scalar,
    SymmetricTensor,
    check_tensor,
    host_entries,
    wrap,
)


def _remedy(a: Structure, b: Structure) -> str:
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


def _check_same_legs(
    a: SymmetricTensor, b: SymmetricTensor, verb: str
) -> None:
    """Raise unless the two tensors have the same leg at every axis."""
    check_tensor(a, b)
    if a.structure is b.structure or a.structure == b.structure:
        return
    problem = f"cannot {verb} tensors with different legs"
    for axis, (x, y) in enumerate(zip(a.legs, b.legs)):
        if x != y and a.ndim == b.ndim:
            raise ValueError(
                f"{problem}: axis {axis} is {x} on the first and {y} on the "
                f"second. {_remedy(a.structure, b.structure)}"
            )
    raise ValueError(f"{problem}: {a.legs} and {b.legs}")


def add(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a + b``."""
    _check_same_legs(a, b, "add")
    return wrap(a.structure, a.blocks.combined(b.blocks, operator.add))


def subtract(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """``a - b``."""
    _check_same_legs(a, b, "subtract")
    return wrap(a.structure, a.blocks.combined(b.blocks, operator.sub))


def as_scalar(value: object) -> Scalar:
    """A Python number, or else a backend's own array without axes."""
    if isinstance(value, SymmetricTensor):
        raise TypeError("expected a scalar; tensors are composed with `@`")
    scalar: Scalar = value
    if not isinstance(value, numbers.Complex):
        if (array := as_array(value)).ndim:
            raise TypeError(f"expected a scalar, not shape {array.shape}")
        if not isinstance(scalar := array[()], numbers.Complex):
            return scalar
    return (complex if np.iscomplexobj(scalar) else float)(scalar)


def _made_complex(t: SymmetricTensor) -> SymmetricTensor:
    """`t` with complex entries; a library may refuse to promote by itself."""
    array, dtype = t.blocks.array, np.promote_types(t.dtype, np.complex64)
    array = backend_of(array).astype(array, dtype)
    return wrap(t.structure, t.blocks.with_array(array))


def _scaled(t: SymmetricTensor, by: Operation, x: Scalar) -> SymmetricTensor:
    """``by(t, x)``, entry by entry."""
    if isinstance(x, float | complex):
        t = _made_complex(t) if isinstance(x, complex) else t
        return wrap(t.structure, t.blocks.entrywise(lambda a: by(a, x)))
    backend = common_backend(t.blocks.array, x)
    t = t.to_backend(backend.name)
    t = _made_complex(t) if dtype_of(x).kind == "c" else t
    x = backend.astype(backend.asarray(x, t.blocks.array), t.dtype)
    return wrap(t.structure, t.blocks.with_array(by(t.blocks.array, x)))


def multiply(t: SymmetricTensor, factor: Scalar) -> SymmetricTensor:
    """``t * factor``."""
    factor = factor if type(factor) is float else as_scalar(factor)
    return _scaled(t, operator.mul, factor)


def divide(t: SymmetricTensor, divisor: Scalar) -> SymmetricTensor:
    """``t / divisor``."""
    divisor = as_scalar(divisor)
    if isinstance(divisor, float | complex) and divisor == 0:
        raise ZeroDivisionError("division of a tensor by zero")
    return _scaled(t, operator.truediv, divisor)


def weighted(t: SymmetricTensor, power: float) -> SymmetricTensor:
    """The tensor with each sector's entries times ``qdim**power``."""
    structure, blocks, array = t.structure, t.blocks, t.blocks.array
    if structure.provider.abelian or not array.size:
        return t
    weights = (structure.labels.qdims**power).astype(dtype_of(array))
    weights = weights.repeat(blocks.counts)
    blocks = blocks.entrywise(lambda a: a * backend_of(a).asarray(weights, a))
    return wrap(structure, blocks)


def norm(t: SymmetricTensor) -> Scalar:
    """The Frobenius norm, as the dense array would have it.

    Examples
    --------
    >>> quartet = GradedSpace.new(SU2, {SU2Sector(3): 1})
    >>> float(tenet.norm(tenet.identity(quartet)))
    2.0
    """
    check_tensor(t)
    return weighted(t, 0.5).blocks.norm()


def inner(a: SymmetricTensor, b: SymmetricTensor) -> Scalar:
    """``tr(a† b)``, for tensors with the same legs."""
    _check_same_legs(a, b, "take the inner product of")
    return a.blocks.dot(weighted(b, 1.0).blocks)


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
    _check_same_legs(a, b, "compare")
    if rtol is None:
        rtol = max(float(np.finfo(t.dtype).eps) for t in (a, b)) ** 0.5
    rtol, atol = as_tolerance(rtol, "rtol"), as_tolerance(atol, "atol")
    x, y = host_entries(a, b)
    with np.errstate(over="ignore", invalid="ignore"):
        gap, *sizes = (float(abs(z).max(initial=0)) for z in (x - y, x, y))
    return gap < np.inf and gap <= atol + rtol * max(sizes)
