# %% [markdown]
# # Arguments, errors and limits
#
# A symmetric tensor turns out to be a list of ordinary matrices. This part
# builds the machinery for such lists, and none of it knows what a symmetry
# is. If you came for the physics, skip to
# [Sectors](../3_symmetries/01_protocol.py) and return when you wonder where
# the speed comes from.
#
# First, two promises for a library that runs unattended for days: it says
# what is wrong with an argument, and it refuses a hopeless size before
# allocating.
#
# ## Two errors of our own
#
# Python's `ValueError` and `TypeError` cover nearly everything. Two
# situations deserve a name, because a program may want to catch them.

# %% tags=["export"] module="tenet.errors"
"""The exceptions that tenet adds to Python's."""

from __future__ import annotations


class CapabilityError(TypeError):
    """The symmetry lacks an ability that the operation needs."""


class StructureChangingError(TypeError):
    """A shape would depend on values that a JAX trace does not know."""


# %% [markdown]
# ## Arguments as people hold them
#
# A bond dimension may arrive as `np.int64(8)`, which is fine, or as `True`
# or `8.5`, which are slips. Axes may come in a list, and may count from the
# end. Each kind of argument is cleaned by one function, so that every entry
# point behaves alike.

# %% tags=["export"] module="tenet.arguments"
"""Turn arguments into clean values, or say what is wrong with them."""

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


# %%
assert as_axes([np.int64(0), -1], rank=4) == (0, 3)
with np.testing.assert_raises_regex(ValueError, "repeated"):
    as_axes((3, -1), rank=4)
with np.testing.assert_raises_regex(TypeError, "max_bond must be an integer"):
    as_integer(True, "max_bond")

# %% [markdown]
# LAPACK knows four number types. Integers widen to `float64` and half
# precision to `float32`. Extended precision is refused, since narrowing it
# quietly would throw digits away.


# %% tags=["export"]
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


# %%
assert as_dtype(int) == np.float64 and as_dtype(complex) == np.complex128
assert as_dtype(">f4").isnative

# %% [markdown]
# ## Limits
#
# One leg too many multiplies a tensor's size by hundreds. Sizes are known
# before anything is allocated, so the slip can cost an error message
# instead of the machine.

# %% tags=["export"] module="tenet.limits"
"""Sizes past which tenet refuses to start. Assign to raise one."""

MAX_ENTRIES = 2**33
MAX_TREES = 2**22
MAX_LEGS = 64
MAX_SUN = 32  # the N of SU(N)
MAX_IRREP_DIM = 2**20  # of an SU(N) sector, or a product of two
MAX_PATTERNS = 2**14  # states of an SU(N) sector whose coefficients are needed


def check_limit(count: float, name: str, what: str) -> None:
    """Raise if `count` of `what` is more than the limit called `name`."""
    if count > (limit := globals()[name]):
        raise ValueError(
            f"{int(min(count, 10**30)):,} {what} are more than the limit "
            f"of {limit:,} (tenet.limits.{name})"
        )


# %%
with np.testing.assert_raises_regex(ValueError, "MAX_ENTRIES"):
    check_limit(1000**4, "MAX_ENTRIES", "entries")
