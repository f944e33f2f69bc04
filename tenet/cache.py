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
