"""The recipe in the contributor's guide gives a working decomposition."""

import numpy as np
import pytest

import tenet
from tests.examples import assert_close, assert_isometry, matrix_map
from tests.operations import PAIRS, SPACES
from tests.ops.linalg.schur import schur


@pytest.mark.parametrize("diagonal", [False, True])
@pytest.mark.parametrize("legs", [SPACES["U1"], PAIRS["SU2"]])
def test_the_recipe(on, legs, diagonal):
    t = tenet.SymmetricTensor.random(tenet.identity(legs).legs, seed=0)
    t = on(tenet.linalg.svdvals(t) if diagonal else t)
    r, z = schur(t)
    assert_close(z @ r @ tenet.adjoint(z), t)
    assert_isometry(z)
    for block in tenet.to_matrices(r).values():
        assert not np.tril(block, -1).any()


def test_a_result_of_the_wrong_size_is_refused():
    blocks = matrix_map({0: np.ones((3, 3))}).blocks
    with pytest.raises(ValueError, match=r"6 entries do not fit \(\(3, 3\)"):
        blocks.blockwise(lambda _, a: [a[:2]], None, [blocks.packing])
