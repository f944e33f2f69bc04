"""Where LAPACK comes from, its integers, and its workspaces."""

import ctypes
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest

from tenet import dagger, linalg
from tenet.backends.numpy import fortran
from tests.examples import DTYPES, assert_close, matrix_map


def random_map(shape, dtype=float):
    """A Gaussian map with a single sector."""
    a = np.random.default_rng(0).normal(size=shape)
    return matrix_map({0: a}).astype(dtype)


@pytest.fixture
def without_caches():
    """Look every routine up anew, and leave none of them behind."""
    fortran.routine.cache_clear()
    fortran.integer.cache_clear()
    yield
    fortran.routine.cache_clear()


def test_lapack_is_taken_from_numpy_if_it_has_one(monkeypatch, without_caches):
    wheel = SimpleNamespace(scipy_zheevd_64_=SimpleNamespace())
    monkeypatch.setattr(fortran, "symbols_of", lambda _: wheel)
    function, integers = fortran.routine("syevd", "D")
    assert function is wheel.scipy_zheevd_64_ and integers is ctypes.c_int64


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [40, 110])
def test_scipy_s_lapack_serves_as_well(monkeypatch, without_caches, n, dtype):
    monkeypatch.setattr(fortran, "symbols_of", lambda _: SimpleNamespace())
    t = random_map((n, n), dtype)
    (u, s, vh), (q, r) = linalg.svd(t), linalg.qr(t)
    assert_close(u @ s @ vh, t)
    assert_close(q @ r, t)
    assert_close(linalg.svdvals(t), s)
    w, v = linalg.eigh(t + dagger(t))
    assert_close((t + dagger(t)) @ v, v @ w)


@pytest.mark.parametrize("c_type", [ctypes.c_int32, ctypes.c_int64])
def test_scipy_s_integers_may_have_either_width(
    monkeypatch, without_caches, c_type
):
    largest, reference = np.iinfo(c_type).max, ctypes.POINTER(c_type)

    @ctypes.CFUNCTYPE(None, reference, reference, reference)
    def ilaver(major, minor, patch):
        major[0], minor[0], patch[0] = 3, 12, 0

    @ctypes.CFUNCTYPE(None, reference, reference)
    def fake(n, info):
        info[0] = largest - n[0]

    new_capsule = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    )(("PyCapsule_New", ctypes.pythonapi))
    capsules = {
        "ilaver": new_capsule(ilaver, None, None),
        "dfake": new_capsule(fake, None, None),
    }
    monkeypatch.setattr(fortran.cython_lapack, "__pyx_capi__", capsules)
    monkeypatch.setattr(fortran, "symbols_of", lambda _: SimpleNamespace())
    assert fortran.call("fake", "d", n=5) == largest - 5


def randomized(t):
    """A truncation by sketches, which a block so thin does not need."""
    return linalg.svd_truncated(t, max_bond=1, method="randomized")


@pytest.mark.parametrize("shape", [(2, 2**14), (2**14, 2), (30, 2**11)])
@pytest.mark.parametrize("dtype", [float, complex])
def test_an_optional_workspace_is_no_reason_to_refuse(
    monkeypatch, without_caches, shape, dtype
):
    monkeypatch.setattr(fortran, "LARGEST_INDEX", 2**15)
    t = random_map(shape, dtype)
    exact = np.linalg.svd(t.to_dense(), compute_uv=False)
    assert np.allclose(linalg.svdvals(t).to_dense().diagonal(), exact)
    assert linalg.rank(t) == min(shape)
    assert np.isclose(linalg.cond(t), exact[0] / exact[-1])
    for first, second in linalg.qr(t), linalg.lq(t):
        assert_close(first @ second, t)
    u, s, vh = linalg.svd(t)
    assert_close(u @ s @ vh, t)


def test_only_a_needed_workspace_is(monkeypatch, without_caches):
    t = random_map((50, 50))
    h, needed = t + dagger(t), 2 * 50**2 + 6 * 50 + 1
    monkeypatch.setattr(fortran, "LARGEST_INDEX", needed)
    w, v = linalg.eigh(h)
    assert_close(h @ v, v @ w)
    monkeypatch.setattr(fortran, "LARGEST_INDEX", needed - 1)
    with pytest.raises(ValueError, match="entries of workspace"):
        linalg.eigh(h)


@pytest.mark.parametrize("shape", [(2, 2**16), (2**16, 2)])
@pytest.mark.parametrize(
    "function", [linalg.svdvals, linalg.qr, linalg.lq, linalg.svd, randomized]
)
def test_memory_is_in_proportion_to_a_thin_block(function, shape):
    t = random_map(shape)
    function(t)  # fills the caches
    tracemalloc.start()
    try:
        function(t)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    # A copy, the factors twice over, and a workspace no larger than these.
    assert peak < 7 * t.data.nbytes
