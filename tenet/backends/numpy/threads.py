# Exported from notebooks/6_numpy/01_threads.py
"""Run independent kernels on several cores."""

from __future__ import annotations

import contextlib
import contextvars
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from tenet.backends.numpy.blas import (
    Blas,
    PerThreadSetting,
    Result,
    Setting,
    SharedSetting,
    find_blas,
)


class Cores:
    """Worker threads, and the BLAS whose cores they borrow."""

    def __init__(self) -> None:
        """Nothing is looked for or started yet."""
        self.lock = threading.Lock()
        self.found: Blas | None = None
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

    def start(self, workers: int) -> None:
        """Make sure that the `pool` has at least so many threads."""
        with self.lock:
            if workers <= self.workers:
                return
            pool = ThreadPoolExecutor(workers, "tenet", self.blas_off)
            all_started = threading.Event()
            try:
                for _ in range(workers):
                    pool.submit(all_started.wait)
            finally:
                all_started.set()
            self.pool, self.workers = pool, workers

    def blas_off(self) -> None:
        """Never let BLAS add threads to the calling worker."""
        for setting in self.blas.settings:
            if isinstance(setting, PerThreadSetting):
                setting.hold(object())


cores = Cores()


def start_workers() -> None:
    """Start the worker threads now, instead of at the first large job."""
    cores.start(cores.budget() - 1)


def _start_afresh() -> None:
    """A forked child inherits the bookkeeping but none of the threads."""
    global cores
    for setting in cores.found.settings if cores.found else ():
        if isinstance(setting, SharedSetting) and setting.saved:
            setting.write(setting.saved)
    cores = Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)


def share(
    kernel: Callable[..., Result],
    jobs: Sequence[tuple[object, ...]],
    costs: Sequence[float],
    threads: int,
) -> list[Result]:
    """``[kernel(*job) for job in jobs]`` on the given number of threads."""
    order = sorted(range(len(jobs)), key=costs.__getitem__, reverse=True)
    waiting, results = iter(order), {}

    def work() -> None:
        """Take jobs until none is left."""
        try:
            for index in waiting:
                results[index] = kernel(*jobs[index])
        finally:
            order.clear()  # after an error or Ctrl-C, nobody starts another

    def lead() -> None:
        """Call for helpers, and work beside them."""
        helpers = []
        with contextlib.suppress(RuntimeError):
            cores.start(threads - 1)
            for _ in range(threads - 1):
                context = contextvars.copy_context()  # carries np.errstate
                helpers.append(cores.pool.submit(context.run, work))
        work()
        for helper in helpers:
            if not helper.cancel():
                helper.result()

    cores.blas.holding(cores.blas.settings, lead)
    return [results[index] for index in range(len(jobs))]


# Costs are in multiply-adds of a matrix product, about 20,000 to the
# microsecond.
WAKES_BLAS = 1_000_000
WORTH_A_THREAD = 8_000_000
FACTORIZES_FASTER_THREADED = 4 * 10**9
WORTH_THREADED_BLAS = 10**10
OUTLASTS_SPINNING = 10**11


def _settings_to_hold(total: float, products: bool) -> list[Setting]:
    """The libraries that get one thread while jobs run in turn."""
    if total > OUTLASTS_SPINNING:
        return []
    if total > (WORTH_A_THREAD if products else FACTORIZES_FASTER_THREADED):
        return cores.blas.scipy_only
    return cores.blas.settings


def _in_turn(
    kernel: Callable[..., Result],
    columns: Sequence[Sequence[object]],
    total: float,
    products: bool,
) -> list[Result]:
    """Run the jobs one after the other, in this thread."""
    held = _settings_to_hold(total, products)
    return cores.blas.holding(held, lambda: list(map(kernel, *columns)))


def without_scipy_threads(action: Callable[[], Result]) -> Result:
    """Run a small `action` that would wake the threads of SciPy's own BLAS."""
    return cores.blas.holding(cores.blas.scipy_only, action)


def run_each(
    kernel: Callable[..., Result],
    columns: Sequence[Sequence[object]],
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
        return _in_turn(kernel, columns, total, products)
    shares = costs()
    budget, gain = cores.budget(), sum(shares) / max(shares)
    needed = budget / 2 if total > WORTH_THREADED_BLAS else 1
    if budget == 1 or gain < needed + 0.1:
        return _in_turn(kernel, columns, total, products)
    threads = min(budget, int(gain) + 1)
    return share(kernel, list(zip(*columns)), shares, threads)
