"""`make bench`: print each table, and write it to book/data/.

Name tables to run only those: `make bench ARGS="loop small"`. With
`BEFORE=path`, the tenet of that checkout is timed too, for comparison.
"""

import importlib.metadata
import itertools
import os
import platform
import subprocess
import sys
from pathlib import Path
from statistics import geometric_mean

from threadpoolctl import threadpool_info

from tests.bench import dmrg, scaling
from tests.bench.peers import PEERS, Libraries
from tests.bench.workloads import Cell

DATA = Path(__file__).parents[2] / "book/data"
SYMMETRIES = "U1", "SU2", "Hubbard"
CORE = [
    "svd",
    "svd_truncated",
    "svd_permuted",
    "qr",
    "eigh",
    "polar",
    "expm",
    "contract",
    "sweep_step",
]
OTHERS = [
    "lq",
    "eig",
    "eigvals",
    "eigvalsh",
    "eigh_truncated",
    "select_bond",
    "svdvals",
    "pinv",
    "lstsq",
    "inv",
    "solve",
    "cholesky",
    "sqrtm",
    "logm",
    "einsum",
    "matmul",
    "repartition",
    "transpose",
    "to_dense",
    "from_dense",
    "save",
    "load",
]
libraries = Libraries()


def duration(seconds):
    for unit, size in ("s", 1), ("ms", 1e-3), ("µs", 1e-6):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"


def ratios(operations, columns):
    """A row of speed-ups per operation; a column is the rest of a cell.

    Where no peer has the operation, our own time stands in brackets.
    """
    yield "", *(f"{symmetry} {size}" for symmetry, size, _ in columns)
    found = {column: [] for column in columns}
    for operation in operations:
        row = []
        for column, speedups in found.items():
            cell = Cell(operation, *column)
            ours, *theirs = libraries.compare(cell, ["tenet", *PEERS]).values()
            if theirs:
                speedups.append(min(theirs) / ours)
            row.append(
                f"{speedups[-1]:.2f}" if theirs else f"({duration(ours)})"
            )
        yield f"`{operation}`", *row
    if all(found.values()):
        mean = geometric_mean(itertools.chain(*found.values()))
        yield (
            f"**mean {mean:.2f}**",
            *(f"**{geometric_mean(x):.2f}**" for x in found.values()),
        )


def grid(*sizes, variant=""):
    return [(name, size, variant) for size in sizes for name in SYMMETRIES]


def loop():
    yield "", "NumPy loop", "`svd`", "Times faster", "`sweep_step`, in loops"
    for name, size, _ in [*grid(16, 128, 1024), ("U1", 4096, "")]:
        ours, bare = libraries.compare(
            Cell("svd", name, size), ["tenet", "numpy"]
        ).values()
        cell = Cell("sweep_step", name, size)
        step = size < 4096 and libraries.compare(cell, ["tenet"])["tenet"]
        yield (
            f"{name} {size}",
            duration(bare),
            duration(ours),
            f"{bare / ours:.2f}",
            f"{step / bare:.1f}" if step else "",
        )


def one_block():
    """A loop on one block: the default threads' time over one thread's."""
    blas = next(x for x in threadpool_info() if x["user_api"] == "blas")
    yield (
        f"{blas.get('architecture')} kernels",
        "One thread",
        "All three",
        "`eigh`",
        "`qr`",
        "`svd_truncated`",
        "With NumPy",
    )
    steps = "all", "eigh", "qr", "svd_truncated", "numpy"
    for variant, size in itertools.product(("", "complex"), (250, 500, 1000)):
        times = []
        for step in steps:
            cell = Cell(f"loop_{step}", "Single", size, variant)
            times.append([libraries.ask("tenet", cell, n) for n in (1, None)])
        yield (
            f"{variant or 'real'} {size}",
            duration(times[0][0]),
            *(f"{default / one:.2f}" for one, default in times),
        )


def first():
    yield "", "tenet", "Fastest peer", "Times faster"
    cells = [Cell("svd_permuted", *x) for x in grid(128, variant="first")]
    for cell in *cells, Cell("rank_8", "SU2", 16, "first"):
        ours, *theirs = libraries.compare(cell, ["tenet", *PEERS]).values()
        name = "SU2, rank 8" if cell.size == 16 else f"{cell.symmetry} 128"
        best = min(theirs, default=float("nan"))
        yield name, duration(ours), duration(best), f"{best / ours:.1f}"


def randomized():
    yield "", "Exact", "Randomized", "Times faster"
    for column in grid(1024, variant="decaying"):
        exact, ours = (
            libraries.compare(Cell(x, *column), ["tenet"])["tenet"]
            for x in ("svd_ninth", "randomized")
        )
        yield (
            f"{column[0]} 1024",
            duration(exact),
            duration(ours),
            f"{exact / ours:.1f}",
        )


def growth():
    yield "", "Small or NumPy", "Large or tenet", "Ratio"
    theirs, ours = map(scaling.peak_memory, ("numpy", "tenet"))
    yield (
        "Peak memory of `svd`, U1 2048",
        f"{theirs:.0f} MB",
        f"{ours:.0f} MB",
        f"{ours / theirs:.2f}",
    )
    _, *times = map(scaling.permuted_svd, (10, 300, 3000))
    for name, few, many in zip(("first call", "warm"), *times):
        yield (
            f"300 and 3000 sectors, {name}",
            duration(few),
            duration(many),
            f"{many / few:.1f}",
        )


def jax():
    yield "", "Compile", "symtenet's", "Run", "symtenet's"
    for name, size, _ in grid(16, 128, 600):
        cells = (Cell(x, name, size, "jit") for x in ("compile", "gradient"))
        found = [libraries.compare(cell, ["tenet", *PEERS]) for cell in cells]
        yield (
            f"{name} {size}",
            *(
                duration(x.get(y, float("nan")))
                for x, y in itertools.product(found, ("tenet", "symtenet"))
            ),
        )
    libraries.close("tenet", "old tenet", "symtenet")


TABLES = {
    "loop": loop,
    "small": lambda: ratios(CORE, grid(16, 50, 128)),
    "large": lambda: ratios(CORE, grid(512, 1024, 2048)),
    "huge": lambda: ratios(
        ["svd", "svd_truncated", "qr", "eigh", "contract"], grid(4096)[:2]
    ),
    "decaying": lambda: ratios(
        ["svd", "svd_truncated"], grid(512, 1300, variant="decaying")
    ),
    "complex": lambda: ratios(
        ["svd", "qr", "eigh", "expm", "contract"],
        grid(40, 700, variant="complex"),
    ),
    "tall": lambda: ratios(
        ["svd", "qr", "polar", "left_null", "right_null"],
        grid(40, 700, variant="tall"),
    ),
    "others": lambda: ratios(OTHERS, grid(40, 600)),
    "one_block": one_block,
    "first": first,
    "randomized": randomized,
    "growth": growth,
    "jax": jax,
    "jit": lambda: ratios(
        ["svd", "qr", "eigh", "polar", "expm", "contract"],
        grid(50, 400, variant="jit"),
    ),
    "dmrg": dmrg.table,
}


def write(name, rows):
    print(f"\n{name}")
    lines = []
    for row in rows:
        print(f"{row[0]:<22}", *(f"{x:>13}" for x in row[1:]), flush=True)
        lines.append(f"| {' | '.join(row)} |")
    lines.insert(1, "| :-- |" + " --: |" * (len(row) - 1))
    (DATA / f"{name}.md").write_text("\n".join(lines) + "\n", "utf-8")


def print_changes(changes):
    """The geometric means of our time over that of the other checkout."""
    groups = {}
    for cell, change in changes.items():
        for name in "all", f"{cell.symmetry} {cell.size}", cell.operation:
            groups.setdefault(name, []).append(change)
    means = [f"{name} {geometric_mean(x):.2f}" for name, x in groups.items()]
    print("Time now over time before:", ", ".join(means), flush=True)
    changes.clear()


def machine():
    blas = next(x for x in threadpool_info() if x["user_api"] == "blas")
    packages = "numpy", "scipy", "jax", "symmray", "physics-tenpy"
    versions = ", ".join(
        f"{x} {importlib.metadata.version(x)}" for x in packages
    )
    return (
        f"Measured on {os.cpu_count()} {platform.machine()} cores, with "
        f"{blas['internal_api']} ({blas.get('architecture')} kernels), "
        f"Python {platform.python_version()}, {versions}. "
        f"Peers: {', '.join(PEERS)}.\n"
    )


chosen = sys.argv[1:] or [*TABLES, "tiny"]
if unknown := set(chosen) - {*TABLES, "tiny"}:
    sys.exit(f"No table {unknown}; there are {[*TABLES, 'tiny']}")
print(machine())
(DATA / "machine.md").write_text(machine(), "utf-8")
for name in chosen:
    if name == "tiny":
        subprocess.run([sys.executable, "-m", "tests.bench.tiny"], check=True)
    else:
        write(name, TABLES[name]())
    if libraries.changes:
        print_changes(libraries.changes)
libraries.close("tenet", "old tenet", "numpy", *PEERS)
