"""Embeddings and direct sums."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import Leg, SymmetricTensor
from tests.examples import DOUBLES, SYMMETRIC, legs_over, tensors


@given(tensors(SYMMETRIC, (1, 3), DOUBLES), st.data())
def test_embedding_and_direct_sums(a, data):
    spaces = [data.draw(legs_over(a.provider)).space for _ in a.legs]
    b = SymmetricTensor.random(
        [Leg(v, *x[1:]) for v, x in zip(spaces, a.legs)], 1
    )
    total = tenet.direct_sum(a, b)
    # Along each dense axis, which entries belong to b?
    owners = [
        np.repeat(
            [False, True] * len(leg.space.sectors),
            [
                a.provider.qdim(c) * x.space.degeneracy(c)
                for c, _ in leg.space.sectors
                for x in pair
            ],
        )
        for leg, *pair in zip(total.legs, a.legs, b.legs)
    ]
    expected = np.zeros(total.shape, complex)
    expected[np.ix_(*(~x for x in owners))] = a.to_dense()
    assert np.allclose(tenet.embed(a, total.legs).to_dense(), expected)
    expected[np.ix_(*owners)] = b.to_dense()
    assert np.allclose(total.to_dense(), expected)
