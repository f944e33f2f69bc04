# Exported from notebooks/6_numpy/01_threads.py
"""Run independent kernels on several cores."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any

import numpy as np

from tenet.backends.numpy.blas import (
    Blas,
    PerThreadSetting,
    Result,
    Setting,
    SharedSetting,
    find_blas,
)


def keep_heap() -> None:
    """Stop glibc from returning each temporary array to the system.

    It keeps twice the largest block that it has seen freed, up to 64 MB.
    Touching fresh pages would otherwise take a third of a contraction.
    """
    np.empty(30 * 2**20, np.uint8)


class Cores:
    """Worker threads, and the BLAS whose cores they borrow."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.found: Blas | None = None
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.workers = 0

    @property
    def blas(self) -> Blas:
        """The BLAS settings, which the first caller looks for."""
        if self.found is None:
            libraries = find_blas()
            with self.lock:
                self.found = self.found or Blas(*libraries)
        return self.found

    def budget(self) -> int:
        """How many threads the user allows."""
        return self.blas.allowed()

    def hire(self, workers: int) -> None:
        """Start threads until there are so many workers."""
        with self.lock:
            if workers and not self.workers:
                keep_heap()
            while self.workers < workers:
                threading.Thread(target=self.serve, daemon=True).start()
                self.workers += 1

    def serve(self) -> None:
        """A worker's life: run tasks, and never let BLAS add threads."""
        for setting in self.blas.settings:
            if isinstance(setting, PerThreadSetting):
                setting.hold(object())
        while True:
            task = self.tasks.get()
            task()
            del task  # and the arrays that it holds


cores = Cores()


def start_workers() -> None:
    """Start the worker threads now, instead of at the first large job."""
    cores.hire(cores.budget() - 1)


def start_afresh() -> None:
    """A forked child inherits the bookkeeping but none of the threads."""
    global cores
    for setting in cores.found.settings if cores.found else ():
        if isinstance(setting, SharedSetting) and setting.saved:
            setting.write(setting.saved)
    cores = Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_afresh)


def share(
    kernel: Callable[..., Result],
    jobs: Sequence[tuple[Any, ...]],
    costs: Sequence[float],
    threads: int,
) -> list[Result]:
    """``[kernel(*job) for job in jobs]`` on the given number of threads."""
    waiting = sorted(range(len(jobs)), key=costs.__getitem__)
    results: list[Any] = [None] * len(jobs)
    errors: list[Exception] = []

    def work() -> None:
        while not errors:
            try:
                index = waiting.pop()
            except IndexError:
                return
            try:
                results[index] = kernel(*jobs[index])
            except Exception as error:
                errors.append(error)

    def assist(ticket: threading.Lock) -> None:
        if ticket.acquire(blocking=False):
            try:
                work()
            finally:
                ticket.release()

    def lead() -> None:
        tickets = [threading.Lock() for _ in range(threads - 1)]
        try:
            for ticket in tickets:
                context = contextvars.copy_context()  # carries np.errstate
                cores.tasks.put(functools.partial(context.run, assist, ticket))
            work()
            for ticket in tickets:
                ticket.acquire()
        finally:
            waiting.clear()  # after Ctrl-C, helpers start nothing new

    cores.hire(threads - 1)
    cores.blas.holding(cores.blas.settings, lead)
    if errors:
        raise errors[0]
    return results


# Costs are in multiply-adds of a matrix product, about 20,000 to the
# microsecond.
WAKES_BLAS = 1_000_000
WORTH_A_THREAD = 8_000_000
FACTORIZES_FASTER_THREADED = 4 * 10**9
WORTH_THREADED_BLAS = 10**10
OUTLASTS_SPINNING = 10**11


def settings_to_hold(total: float, products: bool) -> list[Setting]:
    """The libraries that get one thread while jobs run in turn."""
    if total > OUTLASTS_SPINNING:
        return []
    if total > (WORTH_A_THREAD if products else FACTORIZES_FASTER_THREADED):
        return cores.blas.scipy_only
    return cores.blas.settings


def in_turn(
    kernel: Callable[..., Result],
    columns: Sequence[Sequence[Any]],
    total: float,
    products: bool,
) -> list[Result]:
    """Run the jobs one after the other, in this thread."""
    held = settings_to_hold(total, products)
    return cores.blas.holding(held, lambda: list(map(kernel, *columns)))


def without_scipy_threads(action: Callable[[], Result]) -> Result:
    """Run a small `action` that would wake the threads of SciPy's own BLAS."""
    return cores.blas.holding(cores.blas.scipy_only, action)


# Tells a kernel that others may be waiting for Python's lock. It goes by the
# work alone, so that no result depends on the number of cores.
crowded = contextvars.ContextVar("crowded", default=False)


def run_each(
    kernel: Callable[..., Result],
    columns: Sequence[Sequence[Any]],
    total: float,
    costs: Callable[[], Sequence[float]],
    products: bool = False,
) -> list[Result]:
    """``list(map(kernel, *columns))``, on several cores if that pays.

    `total` estimates the whole work. `costs` gives each job's share of it,
    in any unit. `products` says that the kernel only multiplies matrices,
    which gains from BLAS's threads far sooner than a factorization does.
    """
    if total <= WAKES_BLAS:
        return list(map(kernel, *columns))
    if total <= WORTH_A_THREAD:
        return in_turn(kernel, columns, total, products)
    context, shares = contextvars.copy_context(), costs()
    context.run(crowded.set, True)
    budget, gain = cores.budget(), sum(shares) / max(shares)
    needed = budget / 2 if total > WORTH_THREADED_BLAS else 1
    if budget == 1 or gain < needed + 0.1:
        return context.run(in_turn, kernel, columns, total, products)
    threads = min(budget, int(gain) + 1)
    return context.run(share, kernel, list(zip(*columns)), shares, threads)
