"""What tenet takes from threadpoolctl, and BLAS as the interpreter exits."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import threadpoolctl

from tenet.backends.numpy import blas
from tests.examples import ROOT

CHANGED = (
    f"threadpoolctl {threadpoolctl.__version__} has changed what "
    "tenet/backends/numpy/blas.py relies on: "
)


def libraries():
    found = threadpoolctl.ThreadpoolController()
    assert hasattr(found, "lib_controllers"), CHANGED + "lib_controllers"
    return [x for x in found.lib_controllers if x.user_api == "blas"]


@pytest.mark.parametrize("name", ["OpenBLAS", "MKL", "BLIS", "FlexiBLAS"])
def test_controllers_list_their_symbols(name):
    controller = getattr(threadpoolctl, f"{name}Controller", None)
    symbols = getattr(controller, "check_symbols", None)
    assert symbols, CHANGED + f"{name}Controller.check_symbols"
    assert controller.internal_api == name.lower(), CHANGED + "internal_api"


def test_libraries_can_be_recognised_and_called():
    for library in libraries():
        dynlib = getattr(library, "dynlib", None)
        assert isinstance(dynlib, ctypes.CDLL), CHANGED + "dynlib"
        assert blas.links_to(dynlib, library), CHANGED + "check_symbols"
        if library.internal_api == "openblas":
            layer = getattr(library, "threading_layer", None)
            known = "openmp", "pthreads", "disabled", "unknown"
            assert layer in known, CHANGED + "threading_layer"


def test_any_thread_can_set_a_shared_count():
    """The public setter may obey only one thread, so a private one is used."""
    for library in libraries():
        setting = blas.setting_of(library)
        if not isinstance(setting, blas.SharedSetting):
            continue
        before = setting.read()
        try:
            library.set_num_threads(before)  # this thread asks first
            setting.write(2)
            most = setting.read()  # 1, if BLAS was built without threads
            with ThreadPoolExecutor(1) as other:
                for count in 1, most:
                    other.submit(setting.write, count).result()
                    assert setting.read() == count, (
                        CHANGED + "_real_set_num_threads"
                    )
        finally:
            setting.write(before)


AT_EXIT = """
import atexit
import tenet

v = tenet.GradedSpace.new(tenet.symmetry.U1, dict.fromkeys(range(4), 90))
t = tenet.SymmetricTensor.random(tenet.identity(v).legs, 0)

def split():
    u, s, vh = tenet.linalg.svd(t)
    print(tenet.allclose(u @ s @ vh, t))

atexit.register(split)
"""


@pytest.mark.parametrize("earlier", [0, 1], ids=["first", "again"])
def test_a_large_factorization_at_exit(earlier):
    """The workers are gone by then, or can no longer be started."""
    done = subprocess.run(
        [sys.executable, "-c", AT_EXIT + "split()\n" * earlier],
        cwd=ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout == "True\n" * (1 + earlier), done.stderr
    assert done.returncode == 0
