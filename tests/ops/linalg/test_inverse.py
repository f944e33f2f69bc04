"""Singular blocks are refused."""

import numpy as np
import pytest

import tenet
from tenet import linalg
from tests.examples import matrix_map


@pytest.mark.parametrize(
    "function",
    [
        linalg.inv,
        linalg.logm,
        linalg.cholesky,
        lambda t: linalg.solve(t, t + tenet.identity(t.codomain)),
        lambda t: linalg.matrix_power(t, -1.5),
    ],
)
@pytest.mark.parametrize("block", [np.zeros((2, 2)), np.ones((2, 2))])
def test_singular_blocks_are_named(function, block):
    with pytest.raises(np.linalg.LinAlgError, match="charge=1"):
        function(matrix_map({0: [[1]], 1: block}))


@pytest.mark.parametrize("n", [10, 50, 200])
def test_a_numerically_singular_product_is_refused(n):
    for seed in range(10):
        a = np.random.default_rng(seed).normal(size=(n, n - 1))
        with pytest.raises(np.linalg.LinAlgError):
            linalg.inv(matrix_map({0: a @ a.T}))
    linalg.inv(matrix_map({0: np.c_[a, np.ones(n)]}).astype(np.float32))
