"""Composition and the dagger."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tenet import IN, SymmetricTensor, dagger
from tests.examples import (
    GROUPS,
    assert_arrays_close,
    dense_matrix,
    legs_over,
    square_maps,
    tensors,
)


@given(square_maps(GROUPS))
def test_dagger_is_the_conjugate_transpose(t):
    assert dagger(t).legs == t.legs
    assert np.allclose(
        dense_matrix(dagger(t)), dense_matrix(t).conj().T, 0, 1e-5
    )


@given(tensors(GROUPS, (1, 3)), st.data())
def test_composition_is_a_matrix_product(a, data):
    extra = data.draw(legs_over(a.provider, [IN]))
    b = SymmetricTensor.random([extra, *(x.mirrored() for x in a.domain)], 1)
    assert_arrays_close(
        a, dense_matrix(a @ b), dense_matrix(a) @ dense_matrix(b)
    )
