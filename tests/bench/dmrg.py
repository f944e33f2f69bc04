"""The book's DMRG with SU(2), beside TeNPy's with U(1)."""

import logging
import time

from tenpy.algorithms.dmrg import TwoSiteDMRGEngine
from tenpy.models.spins import SpinChain
from tenpy.networks.mps import MPS
from threadpoolctl import threadpool_limits

import tenet
from book.reuse import algorithm_of
from tenet.symmetry import SU2, SU2Sector

SITES, BOND, AGREEMENT = 64, 256, 1e-8


def by_tenpy():
    """Seconds and energy after each sweep, there and back."""
    start, log = time.perf_counter(), []
    model = SpinChain({"L": SITES, "bc_MPS": "finite", "conserve": "Sz"})
    psi = MPS.from_lat_product_state(model.lat, [["up"], ["down"]])
    options = {
        "trunc_params": {"chi_max": BOND, "svd_min": 1e-14},
        "combine": True,
    }
    engine = TwoSiteDMRGEngine(psi, model, options)
    engine.pre_run_initialize()
    while len(log) < 2 or abs(log[-1][1] - log[-2][1]) > AGREEMENT / 10:
        energy, _ = engine.run_iteration()
        log.append((time.perf_counter() - start, energy))
    return log


def by_tenet():
    """Seconds and energy, from cold caches and at the default sweeps."""
    dmrg = algorithm_of("9_physics/02_dmrg.py").dmrg
    pair = tenet.identity([tenet.GradedSpace.new(SU2, {SU2Sector(1): 1})] * 2)
    h = pair.transpose(1, 0, 2, 3) / 2 - pair / 4
    start = time.perf_counter()
    energies, _ = dmrg(h, SITES, BOND)
    return time.perf_counter() - start, energies[-1]


def table():
    logging.disable(logging.WARNING)
    seconds, energy = by_tenet()
    logs = []
    for threads in 1, None:
        with threadpool_limits(threads):
            logs.append(by_tenpy())
    converged = logs[0][-1][1]
    # TeNPy's clock stops as soon as it is as close as we must be.
    theirs = min(
        t for log in logs for t, e in log if e < converged + AGREEMENT
    )
    yield "", "Seconds", "Energy"
    yield "tenet, SU(2)", f"{seconds:.1f}", f"{energy:.10f}"
    yield "TeNPy, U(1)", f"{theirs:.1f}", f"{converged:.10f}"
