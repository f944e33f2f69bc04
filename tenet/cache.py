# Exported from notebooks/2_blocks/01_ground_rules.py
"""Ways of remembering results."""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar, cast


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


Builder = TypeVar("Builder", bound=Callable[..., Sized])


def cache_bytes(budget: int, most: int = 1024) -> Callable[[Builder], Builder]:
    """Remember at `most` so many results, with ``nbytes`` up to `budget`.

    The oldest go first, and the newest always stays. There is no lock to
    be caught by a fork: two threads at worst build one result twice.
    """

    def decorate(build: Builder) -> Builder:
        results: dict[Any, Sized] = {}
        ages: deque[tuple[Any, int]] = deque()
        used = 0

        @functools.wraps(build)
        def lookup(*key: Any) -> Sized:
            nonlocal used
            result = results.get(key)
            if result is None:
                result = build(*key)
                size = result.nbytes
                while ages and (used + size > budget or len(ages) >= most):
                    oldest, freed = ages.popleft()
                    used -= freed
                    results.pop(oldest, None)
                used += size
                ages.append((key, size))
                results[key] = result
            return result

        return cast("Builder", lookup)

    return decorate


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
