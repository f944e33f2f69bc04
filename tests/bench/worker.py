"""Time one library: a cell on each line in, seconds on each line out."""

import functools
import importlib
import json
import statistics
import sys
import time

import scipy.linalg  # noqa: F401  (so that threadpoolctl sees its BLAS)
from threadpoolctl import ThreadpoolController
from workloads import Cell, sectors, unseen_bonds

library = importlib.import_module(f"by_{sys.argv[1]}")
blas, generators = ThreadpoolController(), {}


def once(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@functools.lru_cache(maxsize=1)
def prepared(cell):
    return library.prepare(cell, *sectors(cell.symmetry, cell.size))


def measure(cell, threads):
    if not (call := prepared(cell)):
        return None
    with blas.limit(limits=threads):
        time.sleep(0.12 * (cell.size > 64))  # till BLAS threads stop spinning
        first = once(call)
        if cell.variant == "first" or first > 4:
            return first
        repeats = range(
            min(400, max(1 if first > 1 else 2, int(0.06 / first)))
        )
        if cell.symmetry == "Single":
            # The best time would hide the rounds that wait for a thread.
            return statistics.mean(once(call) for _ in repeats)
        if cell.operation != "sweep_step":
            return min(once(call) for _ in repeats)
        # Every call meets new degeneracies; sizes vary, so take the median.
        bond, site = sectors(cell.symmetry, cell.size)
        bonds = generators.setdefault(cell, unseen_bonds(bond))
        calls = [
            library.prepare(cell, next(bonds), site)
            for _ in range(9 if first < 0.02 else 3)
        ]
        return sorted(map(once, calls))[len(calls) // 2]


for line in sys.stdin:
    fields, threads = json.loads(line)
    print(json.dumps(measure(Cell(*fields), threads)), flush=True)
