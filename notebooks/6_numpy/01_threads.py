# %% [markdown]
# # One matrix per core
#
# This part builds the backend that NumPy tensors use by default. It computes
# what the [reference](../2_blocks/08_reference.py) does, only faster, so you
# need not read it to understand any result.
#
# BLAS already uses every core, so why think about threads? Because an SVD
# of a few hundred rows is mostly matrix-vector products and scalar
# recurrences, which a second thread hardly helps. The blocks of a
# symmetric tensor, on the other hand, are completely independent. Giving
# each core *its own block* scales almost perfectly.
#
# That takes three things: kernels that release Python's global lock (the
# [next chapter](02_lapack.py)), BLAS held to one thread meanwhile, and a
# good order of work.
#
# ## Whose BLAS?
#
# A process may hold several BLAS libraries: the wheels of NumPy and SciPy each
# bring a copy of OpenBLAS, and other packages bring more. threadpoolctl lists
# them all, but only those that NumPy and SciPy call are our business. To tell,
# we ask one of their compiled modules for a function of the library, and see
# whether it gets that very function. This module is the only one that leans on
# private parts of threadpoolctl, and a test fails clearly if they change.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.blas"
"""Find the BLAS libraries of NumPy and SciPy, and hold them to one thread."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import importlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from tenet.cache import cached

# %% tags=["export"]
NUMPY_MODULE = "numpy.linalg._umath_linalg"
SCIPY_MODULE = "scipy.linalg.cython_lapack"
Result = TypeVar("Result")


@cached()
def symbols_of(module: str) -> ctypes.CDLL:
    """The functions of a compiled module, and of the libraries it links."""
    return ctypes.CDLL(importlib.import_module(module).__file__)


def links_to(symbols: ctypes.CDLL, library: LibController) -> bool:
    """Whether these symbols lead to a library that threadpoolctl found."""
    if os.name == "nt":
        return True  # Windows does not tell what a module links

    def address(source: ctypes.CDLL, name: str) -> int | None:
        """Where a function is, if there is one of that name."""
        return ctypes.cast(getattr(source, name, 0), ctypes.c_void_p).value

    return any(
        address(symbols, name) == address(library.dynlib, name)
        for name in library.check_symbols
        if hasattr(symbols, name)
    )


# %% [markdown]
# The search takes a few milliseconds, so we make it once, and only when a job
# is large enough to need it.


# %% tags=["export"]
@cached()
def find_blas() -> list[list[LibController]]:
    """threadpoolctl's handles on NumPy's BLAS, and those on SciPy's."""
    modules = symbols_of(NUMPY_MODULE), symbols_of(SCIPY_MODULE)
    # The search runs in a C callback, which would swallow the main thread's
    # Ctrl-C and then miss a library.
    try:
        with ThreadPoolExecutor(1) as pool:
            found = pool.submit(ThreadpoolController).result().lib_controllers
    except RuntimeError:  # Python is exiting, and starts no more threads
        found = ThreadpoolController().lib_controllers
    return [
        [x for x in found if x.user_api == "blas" and links_to(module, x)]
        for module in modules
    ]


# %% [markdown]
# ## Holding BLAS to one thread
#
# Whatever we change we must put back, and there are two kinds of setting.
# The OpenBLAS of the wheels has one for the whole process. Several of the
# user's threads may hold it at once, so the first one in saves the setting and
# the last one out restores it.


# %% tags=["export"]
class SharedSetting:
    """The thread count of a BLAS that has one for the whole process."""

    def __init__(self, library: LibController) -> None:
        """Take the library's own two functions."""
        self.read: Callable[[], int] = library.get_num_threads
        # threadpoolctl 3.8 obeys only the first thread that ever asked. Our
        # own lock keeps the callers in order, and any thread may be one.
        self.write: Callable[[int], object] = getattr(
            library, "_real_set_num_threads", library.set_num_threads
        )
        self.holders: set[object] = set()
        self.saved = 0  # the user's setting, while it is displaced

    def allowed(self) -> int:
        """How many threads the user allows."""
        return self.saved or self.read()

    def hold(self, holder: object) -> None:
        """Go down to one thread."""
        self.holders.add(holder)
        self.saved = self.allowed()
        self.write(1)

    def release(self, holder: object) -> None:
        """Undo `hold`. It does no harm to release twice."""
        self.holders.discard(holder)
        if self.saved and not self.holders:
            self.write(self.saved)
            self.saved = 0


# %% [markdown]
# MKL, and an OpenBLAS built on OpenMP, keep a setting for each thread, so each
# holder saves and restores its own. With MKL that is usually 0, which means
# "follow the process". If we put back the *number* that this stood for, the
# thread would be deaf to every later `mkl_set_num_threads`.


# %% tags=["export"]
class PerThreadSetting:
    """The thread count of a BLAS that has one for each calling thread."""

    def __init__(self, library: LibController) -> None:
        """Find the functions of MKL, or else of OpenMP."""
        self.is_mkl = library.internal_api == "mkl"
        functions = library.dynlib
        self.allowed: Callable[[], int]
        if self.is_mkl:
            self.allowed = functions.MKL_Get_Max_Threads
            self.write = functions.MKL_Set_Num_Threads_Local
        else:
            self.allowed = functions.omp_get_max_threads
            self.write = functions.omp_set_num_threads
        self.saved: dict[object, int] = {}

    def hold(self, holder: object) -> None:
        """Go down to one thread, in the calling thread only."""
        self.saved[holder] = self.allowed()
        replaced = self.write(1)
        if self.is_mkl:  # which tells its own setting only on replacing it
            self.saved[holder] = replaced

    def release(self, holder: object) -> None:
        """Undo `hold`. It does no harm to release twice."""
        if holder in self.saved:
            self.write(self.saved[holder])
            del self.saved[holder]


Setting = SharedSetting | PerThreadSetting


def setting_of(library: LibController) -> Setting:
    """The right kind of setting for a library that threadpoolctl found."""
    on_openmp = (
        library.internal_api == "openblas"
        and library.threading_layer == "openmp"
        and hasattr(library.dynlib, "omp_set_num_threads")
    )
    if on_openmp or library.internal_api == "mkl":
        return PerThreadSetting(library)
    return SharedSetting(library)


# %% [markdown]
# The user's BLAS setting is our budget: someone who runs one process per
# core with `OMP_NUM_THREADS=1` gets no threads from us either. Some libraries,
# such as Apple's Accelerate, cannot be asked. For those we read the
# environment ourselves.


# %% tags=["export"]
def _allowed_by_environment() -> int:
    """The CPUs that we may run on, or fewer if a variable says so."""
    if hasattr(os, "sched_getaffinity"):
        limits = [len(os.sched_getaffinity(0))]
    else:
        limits = [os.cpu_count() or 1]
    for name in "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS":
        # OpenMP takes a list, with a number for each level of nesting.
        first = os.environ.get(name, "").split(",")[0].strip()
        if first.isdecimal() and int(first) > 0:
            limits.append(int(first))
    return min(limits)


# %% [markdown]
# `Blas` keeps all the settings behind one lock. Its `holding` would be a
# context manager, were it not for Ctrl-C, which can land between any two steps
# and must never leave BLAS on one thread.


# %% tags=["export"]
class Blas:
    """The settings of the libraries that NumPy and SciPy call."""

    def __init__(
        self, of_numpy: list[LibController], of_scipy: list[LibController]
    ) -> None:
        """Make one setting for each library, also if both call it."""
        self.scipy_only = [
            setting_of(x) for x in of_scipy if x not in of_numpy
        ]
        self.settings = [*map(setting_of, of_numpy), *self.scipy_only]
        self.all_seen = bool(of_numpy and of_scipy)
        self.lock = threading.Lock()

    def allowed(self) -> int:
        """How many threads the user allows."""
        with self.lock:
            limits = [setting.allowed() for setting in self.settings]
        if not self.all_seen:
            limits.append(_allowed_by_environment())
        return min(limits)

    def holding(
        self, settings: Sequence[Setting], action: Callable[[], Result]
    ) -> Result:
        """Run `action` with these libraries on one thread."""
        holder = object()
        try:
            with self.lock:
                for setting in settings:
                    setting.hold(holder)
            result = action()
            # Not in a `finally`, since Ctrl-C may land in this very call.
            self.release(settings, holder)
        except BaseException:
            self.release(settings, holder)
            raise
        return result

    def release(self, settings: Sequence[Setting], holder: object) -> None:
        """Give the libraries their threads back."""
        with self.lock:
            for setting in settings:
                setting.release(holder)


# %% [markdown]
# ## The workers
#
# Our own threads are a `ThreadPoolExecutor` of the standard library, made when
# it is first needed. Such a pool starts its threads one by one, from whichever
# thread hands it work. We start them all at once, since a thread inherits its
# parent's way of rounding, and [JAX](../7_jax/06_spectral.py) changes that.

# %% tags=["export"] module="tenet.backends.numpy.threads"
"""Run independent kernels on several cores."""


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


# %% [markdown]
# A process has one `Cores`, and a forked child needs a new one.

# %% tags=["export"]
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


# %% [markdown]
# ## Largest first
#
# Each thread repeatedly takes the most expensive job left. The calling thread
# works too. When no job is left, it cancels the helpers that have not begun,
# and waits for the others. Once Python is shutting down, a pool takes no more
# work, and then the caller does it all.


# %% tags=["export"]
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


# %% [markdown]
# ## When one block is all there is
#
# No schedule finishes before its largest job does. When one job dominates, or
# there are far more cores than large jobs, we run them in turn, and the
# question is what BLAS may do inside each block.
#
# After a call, OpenBLAS's threads *spin* for a tenth of a second, in the hope
# of another. Two copies of OpenBLAS that take turns are therefore a disaster:
# each finds the cores occupied by the other's idle threads, and a loop can run
# several times slower than on one thread. We cannot stop the user from calling
# NumPy, so NumPy's copy is the one that keeps its threads. The
# [next chapter](02_lapack.py) finds LAPACK there too, and what is left for
# SciPy's copy runs on one thread.
#
# | The job | NumPy's BLAS | SciPy's, if it is another |
# |---|---|---|
# | too small to wake a thread | left alone | left alone |
# | too small to gain from threads | one thread | one thread |
# | a product from 200 rows, `eigh` from 520 | left alone | one thread |
# | seconds long, which dwarfs the spinning | left alone | left alone |

# %% tags=["export"]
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


# %% [markdown]
# `run_each` is the door through which every kernel goes. Waking a thread takes
# tens of microseconds, so small problems stay where they are.


# %% tags=["export"]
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
assert cores.budget() == before
