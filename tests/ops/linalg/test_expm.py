"""The exponential at extreme arguments."""

import numpy as np

from tenet import linalg
from tests.examples import diagonal, matrix_map, values


def test_expm_has_no_ceiling(run):
    def exponential(block, alpha):
        return run(
            lambda t: linalg.expm(t, alpha=alpha), matrix_map({0: block})
        ).data

    assert np.allclose(exponential([[1, -1], [-1, 1]], -1e6), 0.5, 0, 1e-9)
    assert abs(exponential([[1]], -42j)[0] - np.exp(-42j)) < 1e-13
    assert not exponential([[2, 1], [1, 2]], -1e300).any()
    assert np.allclose(
        exponential(np.diag([1e20, 1, 90]), -1)[::4],
        np.exp([-1e20, -1, -90]),
        1e-12,
        0,
    )


def test_a_penalty_term_in_single_precision(run):
    t = diagonal([-1e10, 1]).astype(np.float32)
    assert np.allclose(values(run(linalg.expm, t)), [0, np.e])
