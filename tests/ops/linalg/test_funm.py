"""Any function of a spectrum."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given

import tenet
from tenet import dagger, linalg
from tests.examples import (
    GROUPS,
    assert_close,
    dense_matrix,
    diagonal,
    matrix_map,
    rounding,
    square_maps,
)


@given(square_maps(GROUPS))
def test_funm_matches_scipy(t):
    h = (t + dagger(t)) / tenet.norm(t)
    for x in h, linalg.svdvals(h), linalg.eigvals(t / tenet.norm(t)):
        found = linalg.funm(x, np.cos)
        assert found.dtype == x.dtype and found.legs == x.legs
        exact = scipy.linalg.cosm(dense_matrix(x).astype(complex))
        assert np.allclose(dense_matrix(found), exact, 0, rounding(t))
    assert_close(
        linalg.funm(h, lambda w: np.exp(1j * w)), linalg.expm(h, alpha=1j)
    )


def test_funm_on_every_backend(run):
    h = matrix_map({0: [[0, 2j], [-2j, 0]], 1: [[3]]})
    projector = run(lambda t: linalg.funm(t, lambda w: w > 0), h)
    assert np.allclose(projector.data, [0.5, 0.5j, -0.5j, 0.5, 1])
    clipped = run(lambda t: linalg.funm(t, lambda w: w.clip(0, 1)), h)
    assert_close(clipped, projector)


def test_funm_refuses_what_it_cannot_do():
    skew, one = matrix_map({0: [[1, 1], [0, 2]]}), diagonal([1], [0])
    with pytest.raises(ValueError, match="funm needs a Hermitian map"):
        linalg.funm(skew, np.exp)
    with pytest.raises(ValueError, match="one number for each value"):
        linalg.funm(one, np.sum)
    with pytest.raises(TypeError, match="function"):
        linalg.funm(one, "exp")
