# Exported from notebooks/6_numpy/01_threads.py
"""Find the BLAS libraries of NumPy and SciPy, and hold them to one thread."""

from __future__ import annotations

import ctypes
import importlib
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import LibController, ThreadpoolController

from tenet.cache import cached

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
