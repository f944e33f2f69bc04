"""Which BLAS gets how many threads, tried on stand-ins for each kind."""

import ctypes
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from tenet import dagger, linalg
from tenet.backends.numpy import lapack, threads
from tests.examples import matrix_map


class WheelBlas:
    """The OpenBLAS of a wheel: one setting for the whole process."""

    user_api, internal_api, threading_layer = "blas", "openblas", "pthreads"

    def __init__(self, count=4):
        self.count = count

    def get_num_threads(self):
        return self.count

    def set_num_threads(self, count):
        self.count = count


class PerThreadBlas:
    """MKL or OpenMP: a thread's own setting, or else that of the process."""

    user_api, threading_layer = "blas", "openmp"

    def __init__(self, internal_api):
        self.internal_api, self.count = internal_api, 4
        self.own = threading.local()
        self.dynlib = SimpleNamespace(
            MKL_Get_Max_Threads=self.get_num_threads,
            MKL_Set_Num_Threads_Local=self.set_num_threads,
            omp_get_max_threads=self.get_num_threads,
            omp_set_num_threads=self.set_num_threads,
        )

    def get_num_threads(self):
        return getattr(self.own, "count", 0) or self.count

    def set_num_threads(self, count):
        replaced, self.own.count = getattr(self.own, "count", 0), count
        return replaced


@pytest.fixture
def install(monkeypatch):
    """A function that replaces the libraries of NumPy and of SciPy."""

    def replace(of_numpy, of_scipy):
        monkeypatch.setattr(threads, "find_blas", lambda: [of_numpy, of_scipy])
        monkeypatch.setattr(threads, "cores", threads.Cores())

    return replace


def run_large(kernel, count=8):
    """Run so many equal jobs, which claim to be worth sharing out."""
    return threads.run_each(kernel, [range(count)], 1e9, lambda: [1] * count)


def one_block(n, dtype=float):
    """A Hermitian map with a single sector."""
    t = matrix_map({0: np.random.default_rng(0).normal(size=(n, n))})
    return (t + dagger(t)).astype(dtype)


@pytest.mark.parametrize(
    ("total", "products", "expected"),
    [
        (20**3, True, (4, 4)),
        (150**3, True, (1, 1)),
        (250**3, True, (4, 1)),
        (28 * 50**3, False, (1, 1)),
        (28 * 250**3, False, (1, 1)),
        (28 * 1000**3, False, (4, 1)),
        (28 * 4000**3, False, (4, 4)),
    ],
)
def test_threads_for_one_block(install, total, products, expected):
    numpy, scipy = WheelBlas(), WheelBlas()
    install([numpy], [scipy])
    seen = threads.run_each(
        lambda _: (numpy.count, scipy.count),
        [[0]],
        total,
        lambda: [1],
        products,
    )
    assert seen == [expected] and (numpy.count, scipy.count) == (4, 4)


def test_a_library_that_both_call_keeps_its_threads(install):
    blas = WheelBlas()
    install([blas], [blas])
    seen = threads.run_each(lambda _: blas.count, [[0]], 3e10, lambda: [1])
    assert seen == [4]


@pytest.mark.parametrize(
    ("function", "n", "dtype"),
    [
        (linalg.eigh, 24, complex),
        (linalg.eigvalsh, 24, complex),
        (linalg.eigh, 60, float),
        (linalg.qr, 120, float),
        (linalg.svd, 120, float),
        (linalg.svdvals, 120, float),
        (lambda t: linalg.svd_truncated(t, max_bond=9), 120, float),
    ],
)
def test_lapack_runs_with_scipy_held(install, monkeypatch, function, n, dtype):
    scipy, seen = WheelBlas(), set()
    install([WheelBlas()], [scipy])

    def spy_on(real):
        def spy(*arguments, **named):
            seen.add(scipy.count)
            return real(*arguments, **named)

        return spy

    wrapped, call = lapack.wrapped, lapack.call
    monkeypatch.setattr(lapack, "wrapped", lambda *x: spy_on(wrapped(*x)))
    monkeypatch.setattr(lapack, "call", spy_on(call))
    function(one_block(n, dtype))
    assert seen == {1} and scipy.count == 4


def test_the_blas_of_another_package_is_ignored(monkeypatch):
    def exporting(function):
        return SimpleNamespace(get_threads=function)

    # Every OpenBLAS has the same names, but at other addresses.
    ours, foreign = WheelBlas(4), WheelBlas(1)
    for library in ours, foreign:
        library.check_symbols = ["get_threads"]
        library.dynlib = exporting(ctypes.CFUNCTYPE(None)(lambda: None))
    found = SimpleNamespace(lib_controllers=[foreign, ours])
    monkeypatch.setattr(
        "tenet.backends.numpy.blas.ThreadpoolController", lambda: found
    )
    monkeypatch.setattr(
        "tenet.backends.numpy.blas.symbols_of", lambda _: ours.dynlib
    )
    monkeypatch.setattr(threads, "find_blas", threads.find_blas.__wrapped__)
    assert threads.Cores().budget() == 4


@pytest.mark.parametrize(
    ("variables", "cpus", "workers"),
    [
        ({"OMP_NUM_THREADS": "1"}, 4, 0),
        ({"VECLIB_MAXIMUM_THREADS": "1"}, 4, 0),
        ({}, 1, 0),
        ({"OMP_NUM_THREADS": "2,1"}, 4, 1),
        ({"OMP_NUM_THREADS": "many"}, 3, 2),
    ],
)
def test_an_unseen_blas_obeys_the_environment(
    install, monkeypatch, variables, cpus, workers
):
    install([], [])
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(
        os, "sched_getaffinity", lambda _: range(cpus), raising=False
    )
    run_large(abs)
    assert threads.cores.workers == workers


@pytest.mark.parametrize("kind", ["mkl", "openblas"])
def test_each_thread_gets_its_own_setting_back(install, kind):
    blas = PerThreadBlas(kind)
    install([blas], [blas])
    # Both callers and their helpers, one and two, are at work at once.
    everyone = threading.Barrier(5, timeout=60)
    threads.cores.start(3)

    def kernel(_):
        everyone.wait()
        return blas.get_num_threads()

    def user(limit):
        blas.set_num_threads(limit)
        return run_large(kernel, limit), blas.get_num_threads()

    with ThreadPoolExecutor(2) as executor:
        found = list(executor.map(user, [2, 3]))
    assert found == [([1, 1], 2), ([1, 1, 1], 3)]


def test_mkl_follows_the_process_again_after_a_large_call(install):
    blas = PerThreadBlas("mkl")
    install([blas], [blas])
    run_large(abs)
    blas.count = 1  # as mkl_set_num_threads does
    assert blas.get_num_threads() == threads.cores.budget() == 1


def test_the_last_holder_restores_a_shared_setting(install):
    blas = WheelBlas()
    install([blas], [blas])

    def nested(_):
        run_large(abs)
        return blas.count, threads.cores.budget()

    assert run_large(nested, 2) == [(1, 4)] * 2 and blas.count == 4
