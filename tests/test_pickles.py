"""Pickles of an earlier release still open, and mean the same.

The files in `reference/pickles` were written by commit 6f302a1, with the
script `pickled.py`. Do not write them anew.
"""

import pickle

import numpy as np
import pytest

import tenet
from tenet import GradedSpace, linalg
from tenet.symmetry import SU2
from tests import pickled
from tests.examples import (
    ROOT,
    SPINS,
    assert_arrays_close,
    assert_close,
    diagonal,
)


@pytest.fixture(
    params=[(age, n) for age in ("old", "new") for n in pickled.PROTOCOLS],
    ids=str,
)
def opened(request):
    """The contents of an old file, or of a pickle of today."""
    age, protocol = request.param
    if age == "new":
        return pickle.loads(pickle.dumps(pickled.everything(), protocol))
    path = ROOT / f"tests/reference/pickles/protocol{protocol}.pickle"
    return pickle.loads(path.read_bytes())


def test_they_equal_what_the_same_calls_give(opened):
    for name, expected in pickled.exact().items():
        found = opened["exact"][name]
        assert found == expected, name
        if isinstance(found, list):
            assert list(map(hash, found)) == list(map(hash, expected)), name


def test_the_tensors_work(opened):
    for name, expected in pickled.tensors().items():
        t = opened["exact"]["tensors"][name]
        assert t.dtype == expected.dtype and not t.data.flags.writeable
        u, s, vh = linalg.svd(t)
        assert_close(u @ s @ vh, tenet.repartition(expected, (0, 2), (1,)))
    t = opened["exact"]["tensors"]["SU2"]
    assert_arrays_close(t, t.to_dense(), opened["dense"])


def test_the_s_of_a_complex_map(opened):
    expected = diagonal([5, 2], [3], provider=SU2, labels=SPINS[:2])
    assert opened["s"].dtype == float
    assert_close(opened["s"], expected)
    assert_close(
        opened["s"] @ linalg.inv(expected), linalg.matrix_power(expected, 0)
    )


@pytest.mark.parametrize("state", ["unread", "read"])
def test_a_selection(opened, state):
    found = opened[state]
    assert found.bond == GradedSpace.new(SU2, dict.fromkeys(SPINS[:2], 1))
    assert (found.dense_dim, found.reduced_dim, found.max_bond) == (3, 2, 3)
    assert (found.next_dense_cost, found.undershoot) == (1, 0)
    sizes, sectors, indices = zip(*found.kept, *found.discarded)
    assert (sectors, indices) == ((SPINS[0], SPINS[1], SPINS[0]), (0, 0, 1))
    numbers = [*sizes, found.discarded_weight, found.scale]
    np.testing.assert_allclose(numbers, [5, 3, 2, 4, (47 / 43) ** 0.5], 1e-14)


def test_a_view(opened):
    assert opened["view"].tensor == pickled.complex_map()
    assert_close(opened["view"].svdvals(), opened["s"])
