"""What only the Python interface to the C kernels does."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import tenet
from tenet import tiny

QRS = [tiny.mgs, tiny.hqr, partial(tiny.hqr, mode="reduced")]


@pytest.mark.parametrize("qr", QRS)
def test_a_stack_is_its_matrices(qr):
    a = np.random.default_rng(0).normal(size=(3, 2, 13, 9)).swapaxes(0, 1)
    q, r = qr(a)
    for i in np.ndindex(2, 3):
        assert (q[i] == qr(a[i])[0]).all() and (r[i] == qr(a[i])[1]).all()
    assert qr(a[:0])[0].shape == (0, *q.shape[1:])
    a[-1, -1, -1, -1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        qr(a)


@pytest.mark.parametrize("shape", [(5, 1), (7, 5), (4, 30, 19)])
def test_orthogonality_is_the_frobenius_norm(shape):
    q = np.random.default_rng(0).normal(size=shape)
    expected = np.linalg.matrix_norm(q.mT @ q - np.eye(shape[-1]))
    np.testing.assert_allclose(tiny.orthogonality(q), expected, rtol=1e-6)


def test_orthogonality_overflows_to_infinity():
    assert tiny.orthogonality([[1e30, 1e30], [1e30, -1e30]]) == np.inf


@pytest.mark.parametrize("function", [*QRS, tiny.orthogonality])
@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        ([[1 + 0j]], TypeError, "real numbers"),
        ([[np.nan]], ValueError, "NaN"),
        ([[1], [1e39]], ValueError, "outside float32's range"),
        ([[1, 1e-60], [1, 0]], ValueError, "outside float32's range"),
        ([[1, 2]], ValueError, "as many rows"),
    ],
)
def test_refusals(function, a, error, message):
    with pytest.raises(error, match=message):
        function(a)


def test_a_negligible_entry_may_underflow():
    assert tiny.mgs([[2], [1e-60]])[1] == 2


def test_a_complete_q_too_large_to_index():
    with pytest.raises(ValueError, match="50000 x 50000 matrix is too large"):
        tiny.hqr(np.ones((50_000, 1)))


def test_threads_share_no_workspace():
    stack = np.random.default_rng(0).normal(size=(40, 120, 40))
    with ThreadPoolExecutor(4) as pool:
        found = [q for q, _ in pool.map(tiny.hqr, stack)]
    assert (found == tiny.hqr(stack)[0]).all()


def error_without_the_library(folder, *search_path):
    """What a copy of tenet with no C library says, run in that folder."""
    shutil.copytree(
        Path(tenet.__file__).parent,
        folder / "tenet",
        ignore=shutil.ignore_patterns("kernels*"),
    )
    script = (
        "from tenet import dense, tiny\n"
        "print(dense.mgs([[3], [4]])[1])\n"
        "tiny.mgs([[3], [4]])"
    )
    others = [x for x in sys.path if not Path(x, "tenet").exists()]
    path = os.pathsep.join(map(str, [*search_path, *others]))
    # -S, so that an editable install cannot supply the library.
    done = subprocess.run(
        [sys.executable, "-S", "-c", script],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "[[5.]]\n"
    error = done.stderr.splitlines()[-1]
    assert error.startswith("RuntimeError")
    return error


def test_without_the_library_only_tiny_fails(tmp_path):
    assert "no working C compiler" in error_without_the_library(tmp_path)


def test_a_clone_that_was_never_built_says_so(tmp_path):
    (tmp_path / "pyproject.toml").touch()
    assert "has not been built" in error_without_the_library(tmp_path)


def test_a_clone_that_hides_the_installed_copy_says_so(tmp_path):
    installed = tmp_path / "site-packages"
    (installed / "tenet/tiny/c").mkdir(parents=True)
    (installed / "tenet/tiny/c/kernels.so").touch()
    error = error_without_the_library(tmp_path / "clone", installed)
    assert f"hide the installed copy in {installed}" in error
    assert "compiler" not in error
