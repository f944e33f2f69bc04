"""Memory and sector count: `python -m tests.bench.scaling tenet|numpy`."""

import resource
import subprocess
import sys
import timeit

import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1
from tests.bench.workloads import sectors


def two_sites(bond):
    spaces = GradedSpace.new(U1, bond), GradedSpace.new(U1, {-1: 1, 1: 1})
    return SymmetricTensor.random(
        [Leg(v, side) for side in (OUT, IN) for v in spaces], 0
    )


def peak_memory(library):
    """Megabytes by which one large SVD raises a fresh process's peak."""
    command = [sys.executable, "-m", "tests.bench.scaling", library]
    # A direct child would inherit our own peak.
    shell = ["sh", "-c", '"$@"; true', "sh"]
    return float(subprocess.check_output(shell + command))


def permuted_svd(count):
    t = two_sites({2 * q: 4 for q in range(count)})
    times = timeit.repeat(
        lambda: tenet.linalg.svd(t, ((0, 3), (2, 1))), number=1
    )
    return times[0], min(times)


if __name__ == "__main__":
    t = two_sites({q: m for (q,), m in sectors("U1", 2048)[0].items()})
    blocks = tenet.to_matrices(t).values()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if sys.argv[1] == "tenet":
        tenet.linalg.svd(t)
    else:
        kept = [np.linalg.svd(b, full_matrices=False) for b in blocks]
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    print(grown / (2**20 if sys.platform == "darwin" else 2**10))
