"""What an unattended run may meet: `python -m` this, with a scenario."""

import _thread
import contextlib
import gc
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.backends.numpy import threads as pool
from tenet.backends.numpy.blas import SharedSetting
from tenet.symmetry import SU2, U1, SU2Sector

LARGE = GradedSpace.new(U1, dict.fromkeys(range(4), 90))


@contextlib.contextmanager
def limited_to(count):
    """Set BLAS's threads, also for one that threadpoolctl cannot see."""
    os.environ["OMP_NUM_THREADS"] = str(count)
    with threadpool_limits(count):
        yield


def blas_has(count):
    """Whether every BLAS that can be asked has so many threads."""
    return all(
        library["num_threads"] == count
        for library in threadpool_info()
        if library["user_api"] == "blas"
    )


def large_split(seed=0):
    t = SymmetricTensor.random([Leg(LARGE, OUT), Leg(LARGE, IN)], seed)
    u, s, vh = linalg.svd(t)
    assert tenet.allclose(u @ s @ vh, t)


def new_split(seed):
    """A truncation on degeneracies, and often sectors, never seen before."""
    rng = np.random.default_rng(seed)
    if seed % 2:
        provider, site, labels = U1, {0: 1, 1: 1}, seed + np.arange(5)
    else:
        provider, site = SU2, {SU2Sector(1): 1}
        labels = map(SU2Sector, rng.integers(4) + np.arange(5))
    bond = GradedSpace.new(provider, zip(labels, rng.integers(1, 9, 5)))
    legs = [
        Leg(x, side)
        for side in (OUT, IN)
        for x in (bond, GradedSpace.new(provider, site))
    ]
    t, axes = SymmetricTensor.random(legs, rng), ((0, 3), (2, 1))
    u, s, vh, found = linalg.svd_with_selection(t, axes, max_bond=30)
    error = tenet.norm(tenet.repartition(t, *axes) - u @ s @ vh)
    assert np.isclose(error**2, found.discarded_weight)


def threads():
    sys.setswitchinterval(1e-5)
    with limited_to(2), ThreadPoolExecutor(6) as executor:
        jobs = [
            executor.submit(new_split if i % 9 else large_split, i % 150)
            for i in range(300)
        ]
        for job in jobs:
            job.result()
        assert blas_has(2) and pool.cores.workers == 1


def other_thread():
    """BLAS is held, and let go, whichever thread happens to call."""

    def seen_by_kernels():
        return pool.share(blas_has, [(1,)] * 4, [1] * 4, 2)

    with limited_to(2), ThreadPoolExecutor(1) as executor:
        assert seen_by_kernels() == [True] * 4
        assert executor.submit(seen_by_kernels).result() == [True] * 4
        assert blas_has(2)


def in_child(seed):
    large_split(seed)
    return blas_has(2), pool.cores.workers


def fork():
    with limited_to(2):
        large_split()
        # The hardest moment: while BLAS is held to one thread.
        for setting in pool.cores.blas.settings:
            if isinstance(setting, SharedSetting):
                setting.hold("someone")
        with multiprocessing.get_context("fork").Pool(2) as children:
            assert children.map(in_child, range(4)) == [(True, 1)] * 4


def interrupt():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # if ignored
    with limited_to(2):
        for delay in np.linspace(0.001, 0.02, 40):
            try:
                threading.Timer(delay, _thread.interrupt_main).start()
                while True:
                    large_split()
            except KeyboardInterrupt:
                assert blas_has(2)
        large_split()
        # The hardest moment: while BLAS is being let go.
        real = pool.cores.blas.release

        def interrupted(settings, holder):
            pool.cores.blas.release = real
            raise KeyboardInterrupt

        pool.cores.blas.release = interrupted
        np.testing.assert_raises(KeyboardInterrupt, large_split)
        assert blas_has(2)


def one_thread():
    with limited_to(1):
        large_split()
        assert threading.active_count() == 1 and blas_has(1)


def live_objects(start, stop):
    for seed in range(start, stop):
        new_split(seed)
    gc.collect()
    return sys.getallocatedblocks()


def caches(splits=5000):
    """Memory is level over the second half of many ever-changing splits."""
    half, whole = (
        live_objects(0, splits // 2),
        live_objects(splits // 2, splits),
    )
    print(f"{half} allocations half-way, and {whole} after {splits} splits")
    assert whole < 1.05 * half


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    print(f"{sys.argv[1]}: passed")
