"""The randomized SVD, against the exact one."""

import numpy as np
import pytest

from tenet import linalg, norm
from tenet.symmetry import SU2, SU2Sector
from tests.examples import DTYPES, assert_isometry, matrix_map


def decaying(rates, dtype, shape=(150, 120)):
    rng, blocks = np.random.default_rng(0), {}
    for two_j, rate in enumerate(rates):
        x, y = (
            np.linalg.qr(
                rng.normal(size=(n, min(shape), 2))
                @ [1, 1j * (np.dtype(dtype).kind == "c")]
            )[0]
            for n in shape
        )
        blocks[SU2Sector(two_j)] = (
            x * np.exp(-rate * np.arange(min(shape))) @ y.T
        )
    return matrix_map(blocks, SU2).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES[1:3])
@pytest.mark.parametrize(
    "rates", [(0.1, 0.1, 0.1), (0.02, 0.9, 0.3), (1e-3, 2e-3), (0.5, 50)]
)
@pytest.mark.parametrize(
    "options",
    [
        {"max_bond": 25},
        {"cutoff": 1e-4},
        {"cutoff": 0.03, "cutoff_mode": "rel"},
        {"cutoff": 0.1, "cutoff_mode": "rsum1"},
    ],
)
def test_randomized_truncation(dtype, rates, options):
    t = decaying(rates, dtype)
    best = linalg.select_bond(t, **options)
    u, s, vh, found = linalg.svd_with_selection(
        t, method="randomized", **options
    )
    assert_isometry(u)
    error, slack = norm(t - u @ s @ vh), 50 * np.finfo(dtype).eps * norm(t)
    assert abs(error - found.discarded_weight**0.5) <= slack
    assert abs(found.dense_dim - best.dense_dim) <= 3
    optimum = linalg.select_bond(t, max_bond=int(found.dense_dim))
    assert error <= 1.01 * optimum.discarded_weight**0.5 + slack
    assert (u, s, vh) == linalg.svd_truncated(
        t, method="randomized", **options
    )
    u, s, vh = linalg.svd(t, bond=best.bond, method="randomized", seed=5)
    assert norm(t - u @ s @ vh) <= 1.01 * best.discarded_weight**0.5 + slack


def test_a_randomized_cutoff_on_a_flat_spectrum():
    t = matrix_map({0: np.random.default_rng(0).normal(size=(300, 300))})
    options = {"cutoff": 0.9, "cutoff_mode": "rel"}
    found = linalg.select_bond(t, method="randomized", **options)
    assert found.bond == linalg.select_bond(t, **options).bond
