"""Tensors as flat vectors."""

import numpy as np
from hypothesis import given

import tenet
from tenet import SymmetricTensor
from tests.examples import DOUBLES, POOLS, assert_close, tensors


@given(tensors(POOLS, (1, 3), DOUBLES))
def test_vectors_are_isometric(a):
    b = SymmetricTensor.random(a.legs, 1000, complex)
    assert np.isclose(
        np.vdot(tenet.to_vector(a), tenet.to_vector(b)), tenet.inner(a, b)
    )
    assert_close(tenet.from_vector(list(tenet.to_vector(a)), a.legs), a)
