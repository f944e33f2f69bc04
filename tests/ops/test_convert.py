"""From dense arrays."""

import numpy as np
import pytest

from tenet import SymmetricTensor
from tests.examples import diagonal


@pytest.mark.parametrize("scale", [1e-300, 1e-14, 1, 1e300])
def test_from_dense_never_projects(scale, xp):
    legs = diagonal([1], [1]).legs
    SymmetricTensor.from_dense(xp.asarray(scale * np.eye(2)), legs)
    with pytest.raises(ValueError, match=r"0\.000707 of"):
        SymmetricTensor.from_dense(
            xp.asarray(scale * np.array([[1, 1e-3], [0, 1]])), legs
        )
    with pytest.raises(ValueError, match="NaN"):
        SymmetricTensor.from_dense(xp.asarray([[scale, np.nan], [0, 1]]), legs)
