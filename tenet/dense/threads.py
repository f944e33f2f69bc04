# Exported from notebooks/2_blocks/03_threads.py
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
