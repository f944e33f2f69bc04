# %% [markdown]
# # Caches that forget
#
# Much of the speed comes from working out bookkeeping once and remembering
# it. But a long simulation meets new shapes at every step, so whatever
# remembers must also forget. All of tenet's caches are listed in one
# *registry*. That lets a user see what they hold, and empty them.
#
# ## Small records
#
# For a small record, such as a list of sectors, it is enough to bound the
# number of entries. The standard library's `lru_cache` does that, by dropping
# the entry that has gone unused for longest.

# %% tags=["export", "hide-input"] module="tenet.cache"
"""Everything that tenet remembers between calls.

Assign to `BUDGET` to change how many bytes of arrays the caches may hold.
"""

from __future__ import annotations

import contextlib
import functools
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar, cast

# %% tags=["export"]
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


# %% [markdown]
# ## Arrays
#
# Index tables range from a hundred bytes to many megabytes, and for them a
# count is no bound at all. So we also add up their bytes. Each function has a
# *store* for its results, which remembers the order in which they came.


# %% tags=["export"]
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


# %% [markdown]
# All the stores share one budget, and the fullest of them makes room, by
# dropping its oldest result. A simulation churns through large plans, which
# must not push out the small tables of coefficients that it needs all along.
#
# But a cache that cannot hold what *one call* needs is worse than none.
# A contraction makes three plans, and if the third pushes out the first, every
# call builds all three again. So the budget stretches while it holds a huge
# result, to leave room for eight of that size.
#
# There is no lock here, which a forked process could inherit in its closed
# state. Two threads at worst build one result twice.


# %% tags=["export"]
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


# %% [markdown]
# ## Looking inside
#
# These two functions are for users. Clearing is always safe. It costs only the
# time to work things out again.


# %% tags=["export"]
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


# %% [markdown]
# With a budget of 2 MB, twenty tables of 100 kB fit. The next one pushes out
# the first.

# %%
import numpy as np

BUDGET = 2_000_000


@cached_arrays()
def table(start: int, length: int = 12_500) -> np.ndarray:
    return np.arange(start, start + length, dtype=np.int64)


first, *others = [table(start) for start in range(20)]
print(info())
assert table(0) is first
table(20)
assert table(0) is not first

huge = table(0, 1_000_000)  # four times the budget, and it stays
table(21)
assert table(0, 1_000_000) is huge
clear()
print(info())

# %% [markdown]
# ## What belongs to one object
#
# That needs no registry. It is computed on first use and stored on the object,
# and it goes when the object goes.

# %% tags=["export"]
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
