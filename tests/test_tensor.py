"""A tensor is a value: it is copied, pickled and never aliased."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from hypothesis import given

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import SU2, U1, SU2Sector, fZ2
from tests.examples import diagonal, tensors


def test_complex_random_tensors_are_complex():
    assert SymmetricTensor.random(
        diagonal([1]).legs, 0, complex
    ).data.imag.all()


def test_copies(on):
    space = GradedSpace.new(fZ2 * SU2, {(1, SU2Sector(1)): 2})
    t = on(SymmetricTensor.random([Leg(space, OUT), Leg(space, IN)], 0))
    selection = linalg.select_bond(t, max_bond=2)
    for x in t, linalg.svd(t)[1], selection, t.structure, t.legs[0]:
        assert pickle.loads(pickle.dumps(x)) == x == copy.deepcopy(x)


def test_another_process_finds_the_same_factors():
    space = GradedSpace.new(fZ2 * SU2, {(1, SU2Sector(1)): 2})
    t = SymmetricTensor.random([Leg(space, OUT), Leg(space, IN)], 0)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(linalg.svd, t).result() == linalg.svd(t)


@given(tensors())
def test_round_trips(t):
    assert tenet.from_matrices(t.structure, tenet.to_matrices(t)) == t
    assert SymmetricTensor.from_blocks(t.legs, tenet.to_blocks(t)) == t
    assert pickle.loads(pickle.dumps(t)) == t == copy.deepcopy(t)
    assert tenet.adjoint(tenet.adjoint(t)) == t


def test_nothing_aliases_the_callers_array():
    space = GradedSpace.new(U1, {0: 2})
    legs, mine = [Leg(space, OUT), Leg(space, IN)], np.ones((2, 2))
    made = [
        SymmetricTensor(legs, mine.ravel()),
        SymmetricTensor.from_dense(mine, legs),
        SymmetricTensor.from_blocks(legs, {(0, 0): mine}),
        tenet.from_matrices(legs, {0: mine}),
    ]
    mine[...] = 7
    for t in made:
        t.to_dense()[...] = 8
        assert (t.data == 1).all()
        with pytest.raises(ValueError, match="read-only"):
            tenet.to_matrices(t)[U1.unit][0, 0] = 9
