"""A fast LAPACK driver that fails is replaced."""

import numpy as np
import pytest

import tenet
from tenet import adjoint, linalg
from tenet.backends.numpy import lapack
from tests.checks import check_both_factorizations
from tests.examples import ROOT, assert_close, matrix_map

HARD = dict(np.load(ROOT / "tests/reference/matrices/gesdd_fails.npz"))


@pytest.mark.parametrize("name", HARD)
def test_matrices_on_which_gesdd_fails(name, run, on):
    for a in HARD[name], HARD[name].T:
        t = matrix_map({0: a})
        (u, s, vh), (w, p) = run(linalg.svd, t), run(linalg.polar, t)
        x, y, z = linalg.svd_truncated(on(t), max_bond=len(a))
        for product in u @ s @ vh, w @ p, x @ y @ z:
            assert_close(product, t, 1e-13)
        for isometry in u, adjoint(vh), x:
            assert_close(
                adjoint(isometry) @ isometry, tenet.identity(u.domain), 1e-13
            )


@pytest.mark.parametrize("n", [40, 110])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("symptom", ["status", "nan", "skewed"])
def test_a_failing_fast_driver_is_replaced(monkeypatch, n, dtype, symptom):
    real_call, failures = lapack.call, set()

    def failing(name, char, **arguments):
        info = real_call(name, char, **arguments)
        if name not in ("gesdd", "bdsdc", "syevd"):
            return info
        failures.add(name)
        for x in arguments.values():
            if np.ndim(x) == 2:
                x[-1, -2] += 1e-7 if symptom == "skewed" else np.nan
        return int(symptom == "status")

    monkeypatch.setattr(lapack, "call", failing)
    check_both_factorizations(lambda f, t: f(t), n, dtype)
    assert failures >= {"syevd", "gesdd", "gesdd" if n < 100 else "bdsdc"}
