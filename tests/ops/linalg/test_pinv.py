"""Pseudo-inverses, ranks and least squares."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given

import tenet
from tenet import SymmetricTensor, linalg
from tests.checks import assert_dense, values_of
from tests.examples import DOUBLES, GROUPS, dense_matrix, matrix_map, splits


def test_a_long_block_in_single_precision_has_a_rank():
    t = matrix_map({0: np.eye(2, 2**23 + 1, dtype=np.float32)})
    assert linalg.rank(t) == 2


@given(splits(GROUPS, (2, 4), DOUBLES))
def test_any_map(split):
    t, axes = split
    a = dense_matrix(t, axes)
    assert_dense(linalg.pinv(t, axes), scipy.linalg.pinv(a))
    assert linalg.rank(t, axes) == np.linalg.matrix_rank(a)
    ours, theirs = (
        values_of(linalg.svdvals(t, axes))[::-1],
        scipy.linalg.svdvals(a),
    )
    assert np.allclose(ours, theirs[: len(ours)])
    assert np.isclose(1 / linalg.cond(t, axes), theirs[-1] / (theirs[0] or 1))
    if axes[0]:
        moved = tenet.repartition(t, *axes)
        b = SymmetricTensor.random(
            [*moved.codomain, t.legs[0].on(tenet.IN)], 1
        )
        expected = scipy.linalg.lstsq(a, dense_matrix(b), cond=1e-12)[0]
        assert_dense(linalg.lstsq(moved, b), expected)


def test_a_pseudo_inverse_that_overflows_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match=r"overflows.*charge=1"):
        linalg.pinv(matrix_map({0: [[0.0]], 1: [[1e-310]]}))


def test_the_rank_of_an_empty_map_is_an_integer():
    empty = tenet.identity(tenet.GradedSpace.new(tenet.symmetry.U1, {}))
    assert range(linalg.rank(empty)) == range(0)
