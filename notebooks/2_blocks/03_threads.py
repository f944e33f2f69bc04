# %% [markdown]
# # One matrix per core
#
# BLAS already uses every core, so why think about threads? Because an SVD
# of a few hundred rows is mostly matrix-vector products and scalar
# recurrences, which a second thread hardly helps. The blocks of a
# symmetric tensor, on the other hand, are completely independent. Giving
# each core *its own block* scales almost perfectly.
#
# That takes three things: kernels that release Python's global lock (the
# [next chapter](04_lapack.py)), BLAS held to one thread meanwhile, and a
# good order of work.
#
# ## Borrowing the cores from BLAS
#
# The user's BLAS setting is our budget: someone who runs one process per
# core with `OMP_NUM_THREADS=1` gets no threads from us either. The setting
# is shared by the whole process, so the first caller in saves it and the
# last one out restores it.
#
# The first large job also teaches the memory allocator to keep up to 64 MB
# for reuse. That, too, holds for the whole process.

# %% tags=["export", "hide-input"] module="tenet.dense.threads"
"""Run independent kernels on several cores."""

from __future__ import annotations

import contextvars
import functools
import os
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
import scipy.linalg
from threadpoolctl import ThreadpoolController

# %% tags=["export"]
Result = TypeVar("Result")


@functools.cache
def blas_libraries() -> list[Any]:
    scipy.linalg.get_blas_funcs("gemm")  # SciPy brings a BLAS of its own
    # The search runs in a C callback, which would swallow the main thread's
    # Ctrl-C and then miss a library.
    found: list[Any] = []
    search = threading.Thread(
        target=lambda: found.extend(ThreadpoolController().lib_controllers)
    )
    search.start()
    search.join()
    return [library for library in found if library.user_api == "blas"]


def set_threads(library: Any, count: int) -> None:
    # threadpoolctl 3.8 obeys only the first thread that ever asked. Our own
    # lock keeps the callers in order, and any thread may be one.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def hold_blas() -> None:
    for library in blas_libraries():
        set_threads(library, 1)


def keep_heap() -> None:
    """Stop glibc from returning each temporary array to the system.

    It keeps twice the largest block that it has seen freed, up to 64 MB.
    Touching fresh pages would otherwise take a third of a contraction.
    """
    np.empty(30 * 2**20, np.uint8)


class Cores:
    """Worker threads, and the BLAS setting that they displace."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.borrowers: set[object] = set()
        self.setting: list[int] = []
        self.tasks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self.workers = 0

    def budget(self) -> int:
        """How many threads the user allows."""
        setting = self.setting or [
            library.get_num_threads() for library in blas_libraries()
        ]
        return min(setting, default=os.cpu_count() or 1)

    def borrow(self, borrower: object, workers: int) -> None:
        with self.lock:
            self.borrowers.add(borrower)
            if not self.setting:
                self.setting = [b.get_num_threads() for b in blas_libraries()]
            hold_blas()
            if workers and not self.workers:
                keep_heap()
            while self.workers < workers:
                threading.Thread(target=self.serve, daemon=True).start()
                self.workers += 1

    def give_back(self, borrower: object) -> None:
        with self.lock:
            self.borrowers.discard(borrower)
            self.restore(last=not self.borrowers)

    def restore(self, last: bool = True) -> None:
        for library, count in zip(blas_libraries(), self.setting):
            # MKL and OpenMP keep a setting for each thread.
            layer = getattr(library, "threading_layer", None)
            if last or library.internal_api == "mkl" or layer == "openmp":
                set_threads(library, count)
        if last:
            self.setting = []

    def holding(self, workers: int, action: Callable[[], Result]) -> Result:
        """Run `action` with BLAS on one thread, and so many workers."""
        borrower = object()
        try:
            self.borrow(borrower, workers)
            result = action()
            self.give_back(
                borrower
            )  # not in a `finally`: Ctrl-C may land here
        except BaseException:
            self.give_back(borrower)
            raise
        return result

    def serve(self) -> None:
        while True:
            task = self.tasks.get()
            with self.lock:
                if self.setting:
                    hold_blas()
            task()
            del task  # and the arrays that it holds


cores = Cores()


def start_workers() -> None:
    """Start the worker threads now, instead of at the first large job."""
    cores.holding(cores.budget() - 1, lambda: None)


def start_afresh() -> None:
    """A forked child inherits the bookkeeping but none of the threads."""
    global cores
    if cores.setting:
        cores.restore()
    cores = Cores()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=start_afresh)


# %% [markdown]
# ## Largest first
#
# Each thread repeatedly takes the most expensive job left. The calling
# thread works too, and it waits only for helpers that really started: each
# helper must win a lock, its *ticket*, before it takes a job.


# %% tags=["export"]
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

    cores.holding(threads - 1, lead)
    if errors:
        raise errors[0]
    return results


# %% [markdown]
# Waking a thread takes tens of microseconds, so small problems stay where they
# are. For matrix products of middling size we also keep BLAS from waking its
# own: they would spin for milliseconds afterwards, on the cores that the next
# call needs. And no
# schedule finishes before its largest job does. When one job dominates, or
# there are far more cores than large jobs, BLAS is left to do what it can
# inside each block.

# %% tags=["export"]
# Costs are in multiply-adds of a matrix product, about 20,000 to the
# microsecond.
WAKES_BLAS = 1_000_000
WORTH_A_THREAD = 8_000_000
WORTH_THREADED_BLAS = 10**10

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
    in any unit. `products` says that the kernel multiplies matrices, for
    which BLAS would start threads.
    """
    if total > WORTH_A_THREAD:
        context = contextvars.copy_context()
        return context.run(run_large, kernel, columns, total, costs())
    if products and total > WAKES_BLAS:
        return cores.holding(0, lambda: list(map(kernel, *columns)))
    return list(map(kernel, *columns))


def run_large(
    kernel: Callable[..., Result],
    columns: Sequence[Sequence[Any]],
    total: float,
    costs: Sequence[float],
) -> list[Result]:
    crowded.set(True)
    budget, gain = cores.budget(), sum(costs) / max(costs)
    needed = budget / 2 if total > WORTH_THREADED_BLAS else 1
    if budget == 1 or gain < needed + 0.1:
        return list(map(kernel, *columns))
    threads = min(budget, int(gain) + 1)
    return share(kernel, list(zip(*columns)), costs, threads)


# %% [markdown]
# Here is the schedule for nine jobs with the bell-shaped sizes of a typical
# tensor. They only sleep, which makes the picture the same on any machine.

# %%
import time

import matplotlib.pyplot as plt


def sleep(seconds: float) -> tuple[str, float, float]:
    start = time.perf_counter()
    time.sleep(seconds)
    return threading.current_thread().name, start, seconds


before = cores.budget()
costs = [0.002 * n for n in (1, 4, 14, 36, 50, 36, 14, 4, 1)]
log = share(sleep, [(c,) for c in costs], costs, threads=2)
assert [seconds for _, _, seconds in log] == costs  # results keep their order
assert cores.budget() == before

# %% tags=["hide-input"]
origin = min(start for _, start, _ in log)
main = threading.current_thread().name
fig, ax = plt.subplots(figsize=(6, 1.6), layout="constrained")
for name, start, seconds in log:
    row = "caller" if name == main else "helper"
    ax.barh(row, 1e3 * seconds, left=1e3 * (start - origin), ec="white")
ax.set_xlabel("time (ms)")
plt.show()

# %% [markdown]
# An exception in any thread reaches the caller, and the BLAS setting is
# restored all the same.

# %%
with np.testing.assert_raises(ZeroDivisionError):
    share(lambda x: 1 / x, [(1,), (0,), (2,)], [1, 1, 1], threads=2)
assert cores.budget() == before and not cores.borrowers
