"""The order of eigenvalues."""

import numpy as np
import pytest

import tenet
from tenet import SymmetricTensor, linalg
from tests.examples import DTYPES, assert_close, diagonal, matrix_map


@pytest.mark.parametrize("n", [75, 160])
@pytest.mark.parametrize("dtype", [float, complex])
def test_eigvals_has_the_order_of_eig(n, dtype):
    t = SymmetricTensor.random(diagonal([1] * n).legs, 0, dtype)
    assert tenet.allclose(linalg.eigvals(t), linalg.eig(t)[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 20, 60, 90])
def test_eigvals_come_in_the_order_of_eig(n, dtype):
    legs = matrix_map({0: np.zeros((n, n))}).legs
    for seed in range(5):
        t = tenet.SymmetricTensor.random(legs, seed, dtype)
        assert_close(linalg.eigvals(t), linalg.eig(t)[0])
