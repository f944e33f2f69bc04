# Exported from notebooks/2_blocks/02_cache.py
"""Everything that tenet remembers between calls.

Assign to `BUDGET` to change how many bytes of arrays the caches may hold.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar, cast

BUDGET = 2**29

Builder = TypeVar("Builder", bound=Callable[..., object])
_records: dict[str, Any] = {}  # lru_caches, by the name of their function
_stores: dict[str, _Store] = {}


def cached(most: int = 1024) -> Callable[[Builder], Builder]:
    """Remember at `most` so many small results of a function."""

    def decorate(build: Builder) -> Builder:
        """`build`, with a cache of its own."""
        lookup = functools.lru_cache(most)(build)
        _records[f"{build.__module__}.{build.__name__}"] = lookup
        return cast("Builder", lookup)

    return decorate


def _size_of(result: object) -> int:
    """The bytes in a result, or in the members of a tuple or list."""
    if hasattr(result, "nbytes"):
        return int(result.nbytes)
    if isinstance(result, tuple | list):
        return sum(map(_size_of, result))
    return 0


class _Store:
    """The results of one function, and the order in which they came."""

    def __init__(self) -> None:
        """Start empty."""
        self.results: dict[Hashable, object] = {}
        self.queue: deque[tuple[int, Hashable]] = deque()
        self.nbytes = 0

    def add(self, key: Hashable, result: object) -> None:
        """Keep a new result."""
        size = _size_of(result)
        self.results[key] = result
        self.queue.append((size, key))
        self.nbytes += size

    def drop_oldest(self) -> None:
        """Forget one result."""
        with contextlib.suppress(IndexError):  # another thread came first
            size, key = self.queue.popleft()
            self.nbytes -= size
            self.results.pop(key, None)


def _keep_within_budget() -> None:
    """Forget old results of the fullest store until the others fit."""
    stores = list(_stores.values())
    while (used := sum([store.nbytes for store in stores])) > BUDGET:
        fullest = max(stores, key=lambda store: store.nbytes)
        sizes = [size for size, _ in fullest.queue.copy()]
        if used <= 8 * max(sizes, default=used):
            return
        fullest.drop_oldest()


def cached_arrays(most: int = 1024) -> Callable[[Builder], Builder]:
    """Like `cached`, for results whose ``nbytes`` count against `BUDGET`."""

    def decorate(build: Builder) -> Builder:
        """`build`, with a store of its own."""
        store = _stores[f"{build.__module__}.{build.__name__}"] = _Store()

        @functools.wraps(build)
        def lookup(*key: Hashable) -> object:
            """The remembered result, or a new one."""
            result = store.results.get(key)
            if result is None:
                result = build(*key)
                store.add(key, result)
                if len(store.queue) > most:
                    store.drop_oldest()
                _keep_within_budget()
            return result

        return cast("Builder", lookup)

    return decorate


class Usage(NamedTuple):
    """A cache's number of `entries`, and its `nbytes` of the budget."""

    entries: int
    nbytes: int


def info() -> dict[str, Usage]:
    """What each cache holds, by the name of the function that fills it.

    Examples
    --------
    >>> tenet.cache.clear()
    >>> tenet.cache.info()["tenet.structure.layout.structure_of"]
    Usage(entries=0, nbytes=0)
    """
    usage = {}
    for name, lookup in _records.items():
        usage[name] = Usage(lookup.cache_info().currsize, 0)
    for name, store in _stores.items():
        usage[name] = Usage(len(store.results), store.nbytes)
    return usage


def clear() -> None:
    """Empty every cache. Compiled programs need ``jax.clear_caches()``."""
    for lookup in _records.values():
        lookup.cache_clear()
    for store in _stores.values():
        while store.queue:
            store.drop_oldest()


Value = TypeVar("Value")


class lazy(Generic[Value]):
    """``functools.cached_property`` without Python 3.11's class-wide lock."""

    def __init__(self, build: Callable[[Any], Value]) -> None:
        """Wrap the method that computes the value."""
        self.build, self.__doc__ = build, build.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        """Compute the value, which then hides this descriptor."""
        if instance is None:
            return cast("Value", self)
        value = vars(instance)[self.build.__name__] = self.build(instance)
        return value
