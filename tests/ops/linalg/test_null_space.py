"""Null spaces that the shapes guarantee."""

import pytest

from tenet import IN, OUT, Leg, SymmetricTensor, linalg
from tests.examples import bond, matrix_map


def test_null_space_of_a_one_sided_sector(run):
    t = SymmetricTensor.random(
        [Leg(bond(q0=2, q1=3), OUT), Leg(bond(q0=1), IN)], 0
    )
    assert run(linalg.left_null, t).legs[-1].space == bond(q0=1, q1=3)


def test_a_refused_null_space_is_not_called_empty():
    with pytest.raises(
        ValueError, match=r"shapes guarantee no.*rank-deficient"
    ):
        linalg.right_null(matrix_map({0: [[1, 2], [2, 4]]}))
