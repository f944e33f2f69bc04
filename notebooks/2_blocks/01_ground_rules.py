# %% [markdown]
# # Ground rules
#
# A symmetric tensor turns out to be a list of ordinary matrices. This part
# builds the machinery for such lists, and none of it knows what a symmetry
# is. If you came for the physics, skip to
# [Sectors](../3_symmetries/01_protocol.py) and return when you wonder where
# the speed comes from.
#
# First, three promises for a library that runs unattended for days: it
# says what is wrong with an argument, it refuses a hopeless size before
# allocating, and its memory does not creep.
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

# %% [markdown]
# ## Caches that forget
#
# Much of the speed comes from working out bookkeeping once and remembering
# it. But a long simulation meets new shapes at every step, so each cache
# needs a bound. For small records `functools.lru_cache` will do. Index
# tables range from a hundred bytes to many megabytes, and for them a count
# is no bound at all: they need a budget in bytes.
#
# A cache that cannot hold what *one call* needs is worse than none. A
# contraction makes three plans, and if the third pushes out the first, every
# call builds all three again. So a budget stretches while it holds a large
# result, to leave room for four of that size.

# %% tags=["export"] module="tenet.cache"
"""Ways of remembering results."""

import functools
from collections import deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar, cast


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Builder = TypeVar("Builder", bound=Callable[..., Sized])
BUDGETS: dict[Callable[..., Sized], int] = {}  # of every cache, in bytes


def cache_bytes(budget: int, most: int = 1024) -> Callable[[Builder], Builder]:
    """Remember at `most` so many results, with ``nbytes`` up to `budget`.

    The oldest go first, but four times the largest always fits. There is no
    lock to be caught by a fork: two threads at worst build one result twice.
    """

    def decorate(build: Builder) -> Builder:
        """`build`, with a cache of its own."""
        results: dict[Any, Sized] = {}
        keys: deque[Any] = deque()  # oldest first
        sizes: deque[int] = deque()
        used, BUDGETS[build] = 0, budget

        @functools.wraps(build)
        def lookup(*key: Any) -> Sized:
            """The remembered result, or a new one."""
            nonlocal used
            result = results.get(key)
            if result is None:
                results[key] = result = build(*key)
                keys.append(key)
                sizes.append(size := result.nbytes)
                used += size
                while len(sizes) > most or (
                    used > budget
                    and used > 4 * max(sizes.copy(), default=used)
                ):
                    freed = sizes.popleft()
                    used -= freed
                    results.pop(keys.popleft(), None)
            return result

        return cast("Builder", lookup)

    return decorate


# %% [markdown]
# What belongs to one object is simply computed on first use, and stored there.

# %% tags=["export"]
Value = TypeVar("Value")


class lazy(Generic[Value]):
    """``functools.cached_property`` without Python 3.11's class-wide lock."""

    def __init__(self, build: Callable[[Any], Value]) -> None:
        self.build, self.__doc__ = build, build.__doc__

    def __get__(self, instance: Any, owner: Any = None) -> Value:
        if instance is None:
            return cast("Value", self)
        value = vars(instance)[self.build.__name__] = self.build(instance)
        return value


# %%
@cache_bytes(2_000_000)
def table(start: int, length: int) -> np.ndarray:
    """An array of 8 bytes times `length`."""
    return np.arange(start, start + length, dtype=np.int64)


first = table(0, 50_000)  # 400 kB, so five fit
others = [table(start, 50_000) for start in range(1, 5)]
assert table(0, 50_000) is first
table(5, 50_000)
assert table(0, 50_000) is not first

huge = table(0, 1_000_000)  # four times the budget, and it stays
table(6, 50_000)
assert table(0, 1_000_000) is huge
