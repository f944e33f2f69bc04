"""Properties of every decomposition, against dense arrays where they exist."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import linalg
from tests import checks, spectra
from tests.checks import (
    CHECKS,
    check_eig,
    check_eigh,
    check_expm,
    check_truncation,
)
from tests.examples import (
    DTYPES,
    assert_close,
    matrix_map,
    rounding,
    splits,
    square_maps,
)

ALPHAS = st.sampled_from([1e-3, -0.3, 1.0, 0.5j, -7j, 60j])


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data())
def test_decompositions_of_real_spectra(dtype, data):
    t = data.draw(spectra.maps(spectra.OBLONG, dtype))
    for check in checks.CHECKS:
        check(t, ((0,), (1,)))
    request = data.draw(checks.REQUESTS)
    best = linalg.select_bond(t, max_bond=request["max_bond"] + 5)
    u, s, vh = linalg.svd_truncated(t, max_bond=request["max_bond"] + 5)
    error = tenet.norm(t - u @ s @ vh) - best.discarded_weight**0.5
    assert abs(error) <= rounding(t) * tenet.norm(t)
    h = data.draw(spectra.maps(spectra.SQUARE, dtype, hermitian=True))
    skewed = [data.draw(spectra.non_normal(n, dtype)) for n in (6, 3)]
    for t in h, spectra.as_map(skewed, dtype):
        checks.check_eigh(t)
        checks.check_eig(t)
        checks.check_expm(t, -0.3)
    for x in h @ h, t:
        assert linalg.sqrtm(x).dtype == dtype
        assert_close(linalg.sqrtm(x) @ linalg.sqrtm(x), x)


@pytest.mark.parametrize("check", CHECKS)
@given(split=splits())
def test_any_map(check, split):
    before = split[0].data.copy()
    check(*split)
    assert np.array_equal(split[0].data, before)


@given(square_maps(), ALPHAS)
def test_square_maps(t, alpha):
    check_eigh(t)
    check_eig(t)
    check_expm(t + tenet.dagger(t) if abs(alpha) > 1 else t, alpha)


@pytest.mark.parametrize("dtype", DTYPES)
def test_blocks_large_enough_for_threads(dtype):
    rng = np.random.default_rng(0)

    def random_map(*shapes):
        t = matrix_map(dict(enumerate(map(np.zeros, shapes))))
        return tenet.SymmetricTensor.random(t.legs, rng, dtype)

    t = random_map(
        (130, 110),
        (30, 400),
        (500, 27),
        (1, 900),
        (700, 2),
        (3, 3),
        (125, 125),
    )
    for check in CHECKS:
        check(t, ((0,), (1,)))
    request = {"max_bond": 120, "cutoff": 0.013, "cutoff_mode": "rsum2"}
    check_truncation(t, ((0,), (1,)), request)
    t = random_map((150, 150), (140, 140), (49, 49), (26, 26), (2, 2))
    check_eigh(t)
    check_expm(t, 0.2)
    check_eig(t)
    h = t + tenet.dagger(t)
    assert_close(linalg.eigvalsh(h), linalg.eigh(h)[0])
