"""Time the float32 kernels against OpenBLAS, SciPy and the textbook loop.

python -m tests.bench.tiny            # rewrites book/data/tiny.md
python -m tests.bench.tiny 300x7 9x9  # other sizes, only printed
"""

import ctypes
import os
import platform
import shlex
import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack, lapack
from threadpoolctl import threadpool_info, threadpool_limits

from tenet import tiny
from tenet.tiny.library import library

ROOT = Path(__file__).resolve().parents[2]
SIZES = "4x4 8x8 32x8 50x2 20x20 50x50 200x20 1000x8 1000x50 300x100"


class Problem(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("m", "n", "lwork")] + [
        (name, ctypes.c_void_p)
        for name in (
            *("by_rows", "by_columns", "q", "r", "tau", "work"),
            *("sgeqrf", "sorgqr"),
        )
    ]


def build_contenders(folder):
    """Compile tiny.c against the installed library, not a new build."""
    target = Path(folder, "contenders.so")
    command = shlex.split(os.environ.get("CC", "cc"))
    command += ["-O3", "-march=native", "-shared", "-fPIC", "-o", target]
    command += ["-I", ROOT / "tenet/tiny/c", Path(__file__).with_suffix(".c")]
    subprocess.run([*command, library()._name, "-lm"], check=True)
    return ctypes.CDLL(str(target))


def lapack_address(name):
    capsule = ctypes.py_object(cython_lapack.__pyx_capi__[name])
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype = ctypes.c_char_p
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    return api.PyCapsule_GetPointer(capsule, api.PyCapsule_GetName(capsule))


def race(runners):
    """Microseconds per call: the best of 15 interleaved rounds of 3 ms."""
    counts = [1 + int(3e-3 * 5 / run(5)) for run in runners]
    rounds = [
        [run(count) / count for run, count in zip(runners, counts)]
        for _ in range(15)
    ]
    return 1e6 * np.min(rounds, axis=0)


def from_c(contenders, name, a):
    """A runner for one C contender, whose answer is checked first."""
    m, n = a.shape
    lwork = (m + 64) * (n + 64)
    q, r, tau, work = (np.empty(k, "f") for k in (m * n, n * n, n, lwork))
    arrays = a, np.asfortranarray(a), q, r, tau, work
    addresses = [each.ctypes.data for each in arrays]
    addresses += map(lapack_address, ["sgeqrf", "sorgqr"])
    problem = Problem(m, n, lwork, *addresses)
    problem.keep_alive = arrays
    call = partial(contenders.repeat, contenders[name], ctypes.byref(problem))
    assert call(1) == 0
    order = "F" if name == "lapack" else "C"
    product = q.reshape(m, n, order=order) @ r.reshape(n, n, order=order)
    np.testing.assert_allclose(product, a, atol=1e-4)
    return lambda count: timeit.timeit(partial(call, count), number=1)


def bare_lapack(a):
    """SciPy's thinnest route, without its checks."""
    packed, tau, _, _ = lapack.sgeqrf(a)
    r = np.triu(packed[: len(tau)])
    return lapack.sorgqr(packed, tau, overwrite_a=True)[0], r


def measure(contenders, size):
    """One row of each table, as (our time, the rivals' times)."""
    shape = tuple(map(int, size.split("x")))
    a = np.random.default_rng(0).standard_normal(shape, np.float32)
    names = "thin_householder", "lapack", "mgs", "textbook_mgs"
    calls = (
        partial(tiny.hqr, a, mode="reduced"),
        partial(scipy.linalg.qr, a, mode="economic"),
        partial(bare_lapack, a),
        partial(tiny.mgs, a),
    )
    hqr, blas, mgs, textbook, py_hqr, scipy_qr, bare, py_mgs = race(
        [from_c(contenders, name, a) for name in names]
        + [timeit.Timer(call).timeit for call in calls]
    )
    return (
        [size, *against(hqr, blas), *against(mgs, textbook)],
        [size, *against(py_hqr, scipy_qr, bare), *against(py_mgs, textbook)],
    )


def against(ours, *rivals):
    def show(time):
        return np.format_float_positional(time, 3, fractional=False, trim="-")

    return [show(ours), *(f"{show(t)} ({t / ours:.1f}×)" for t in rivals)]


def table(header, rows):
    lines = [header, ["--:"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def describe_machine():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.split(": ")[1] for line in lines if "model name" in line]
    blas = {
        f"{each['internal_api']} {each['version']} "
        f"({each.get('architecture', 'default')} kernels)"
        for each in threadpool_info()
        if each["user_api"] == "blas" and "numpy" not in each["filepath"]
    }
    cpu = models[0] if models else platform.machine()
    return ", ".join([cpu, f"SciPy {scipy.__version__}", *sorted(blas)])


def main(sizes=()):
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        contenders = build_contenders(folder)
        rows = [measure(contenders, size) for size in sizes or SIZES.split()]
    in_c, in_python = zip(*rows)
    text = "\n".join(
        [
            "Microseconds per float32 QR with thin Q, on one thread; in "
            "brackets, how many times faster tenet is. Both versions of MGS "
            "make two passes, and the textbook loop is C built with "
            f"`-O3 -march=native`. Measured by `python -m tests.bench.tiny` "
            f"on {describe_machine()}.\n",
            table(
                [
                    *("From C", "Householder", "`sgeqrf` + `sorgqr`"),
                    *("MGS", "Textbook MGS"),
                ],
                in_c,
            ),
            table(
                [
                    *("From Python", "`tiny.hqr`", "`scipy.linalg.qr`"),
                    *("`scipy.linalg.lapack`", "`tiny.mgs`", "Textbook MGS"),
                ],
                in_python,
            ),
        ]
    )
    print(text)
    if not sizes:
        (ROOT / "book/data").mkdir(exist_ok=True)
        (ROOT / "book/data/tiny.md").write_text(text, "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
