"""Looking up blocks and matrices."""

import pickle

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1, U1Sector

V = GradedSpace.new(U1, {0: 2, 1: 1})


def test_blocks_are_found_by_the_labels_that_make_them():
    t = SymmetricTensor.random([Leg(V, OUT), Leg(V, OUT), Leg(V, IN)], 0)
    matrices, blocks = tenet.to_matrices(t), tenet.to_blocks(t)
    assert matrices[1] is matrices[U1Sector(1)] is matrices.get(1)
    assert np.array_equal(blocks[0, 0, 0], t.to_dense()[:2, :2, :2])
    assert (0, 1, 1) in blocks and 0 in matrices
    for found, label in (matrices, 7), (matrices, "x"), (blocks, (1, 1, 1)):
        assert label not in found and found.get(label) is None
        with pytest.raises(KeyError):
            found[label]
    assert tenet.from_blocks(t.legs, pickle.loads(pickle.dumps(blocks))) == t
