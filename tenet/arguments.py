# Exported from notebooks/2_blocks/01_arguments.py
"""Turn arguments into clean values, or say what is wrong with them."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike


def as_integer(value: Any, name: str, minimum: int | None = None) -> int:
    """Accept Python's and NumPy's integers, but no bool or float."""
    if isinstance(value, bool) or not isinstance(value, (int, np.integer)):
        raise TypeError(f"{name} must be an integer, not {value!r}")
    if minimum is not None and value < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}")
    return int(value)


def as_tolerance(value: Any, name: str) -> float:
    """Accept a real number that is not negative and not NaN."""
    if not isinstance(value, float) and (
        np.ndim(value) or np.asarray(value).dtype.kind not in "iuf"
    ):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if not value >= 0:
        raise ValueError(f"{name} must be non-negative, not {value}")
    return float(value)


def as_flag(value: Any, name: str) -> bool:
    """Accept True and False only."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be a bool, not {value!r}")
    return bool(value)


def as_choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Accept one of the given strings."""
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}, not {value!r}")
    return value


def as_axes(axes: Iterable[int] | int, rank: int) -> tuple[int, ...]:
    """Accept distinct axes of a tensor, counted from either end."""
    clean = []
    for axis in axes if hasattr(axes, "__iter__") else (axes,):
        if type(axis) is not int:
            axis = as_integer(axis, "an axis")
        if not -rank <= axis < rank:
            raise ValueError(f"axis {axis} is out of range for {rank} legs")
        clean.append(axis % rank)
    if len(set(clean)) < len(clean):
        raise ValueError(f"an axis is repeated in {tuple(clean)}")
    return tuple(clean)


def as_pair(axes: Any, names: str) -> tuple[Any, Any]:
    """Accept two things, such as ``(left, right)``."""
    try:
        first, second = axes
    except (TypeError, ValueError):
        message = f"axes must be a pair {names} of sequences, not {axes!r}"
        raise ValueError(message) from None
    return first, second


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """The LAPACK type in which numbers of this type are stored."""
    given = np.dtype(dtype)
    if given.kind in "biu":
        return np.dtype(np.float64)
    if given.char not in "efdFD":
        raise TypeError(
            f"cannot store entries of type {given}; convert them to "
            "float32, float64, complex64 or complex128"
        )
    return np.dtype("f" if given.char == "e" else given.char)
