"""What counts as Hermitian."""

import numpy as np
import pytest

from tenet import linalg
from tests.examples import matrix_map, values


def test_eigh_judges_hermiticity_by_the_whole_tensor(run):
    t = matrix_map({0: [[0, 1e-17], [0, 0]], 1: [[0, 1], [1, 1e-15j]]})
    assert np.allclose(values(run(linalg.eigh, t)[0]), [0, 0, -1, 1])


def test_unchecked_eigh_uses_the_hermitian_part(run, on):
    t = matrix_map({0: [[0, 2], [0, 0]]})
    with pytest.raises(ValueError, match="`eig`"):
        linalg.eigh(on(t))
    assert np.allclose(
        values(run(lambda t: linalg.eigh(t, check=False), t)[0]), [-1, 1]
    )
