"""Pairwise contractions and traces."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import OUT, SymmetricTensor, tensordot
from tests.examples import (
    DOUBLES,
    GROUPS,
    POOLS,
    assert_close,
    dense,
    dense_matrix,
    legs_over,
    square_maps,
    tensors,
)


@given(tensors(GROUPS, (1, 3), DOUBLES), st.data())
def test_tensordot_matches_numpy(a, data):
    axes = data.draw(st.lists(st.sampled_from(range(a.ndim)), unique=True))
    extra = data.draw(
        st.lists(legs_over(a.provider), min_size=not axes, max_size=2)
    )
    b = SymmetricTensor.random([a.legs[x].mirrored() for x in axes] + extra, 1)
    pairs = [x - a.ndim for x in axes], list(range(len(axes)))
    assert np.allclose(
        dense(tensordot(a, b, pairs)), np.tensordot(dense(a), dense(b), pairs)
    )


@given(square_maps(POOLS, DOUBLES), st.data())
def test_tensor_products_and_partial_traces(a, data):
    leg = data.draw(legs_over(a.provider, [OUT]))
    b = SymmetricTensor.random([leg, leg.mirrored()], 1)
    # Shifted, so that no trace is small by cancellation.
    a, b = (x + 2 * tenet.norm(x) * tenet.identity(x.codomain) for x in (a, b))
    both, n = tenet.tensor_product(a, b), len(a.codomain)
    assert_close(both @ both, tenet.tensor_product(a @ a, b @ b))
    assert np.isclose(tenet.trace(both), tenet.trace(a) * tenet.trace(b))
    assert_close(tenet.trace(both, (n, -1)), tenet.trace(b) * a)
    assert_close(
        tenet.trace(both, (range(n), range(n + 1, 2 * n + 1))),
        tenet.trace(a) * b,
    )
    if a.provider in GROUPS:
        assert np.allclose(
            dense_matrix(both), np.kron(dense_matrix(a), dense_matrix(b))
        )
