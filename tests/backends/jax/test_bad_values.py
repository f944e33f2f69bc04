"""A trace cannot raise on a bad value, so it gives NaN."""

import jax
import numpy as np
import pytest

import tenet
from tests.examples import TRACEABLE, diagonal, with_an_infinity


@pytest.mark.parametrize("function", TRACEABLE)
def test_infinite_input_under_jit(function):
    t = with_an_infinity()
    assert any(
        np.isnan(x).any() for x in jax.tree.leaves(jax.jit(function)(t))
    )


def test_from_dense_under_a_trace_gives_nan():
    legs = diagonal([1], [1]).legs
    assert np.isnan(
        jax.jit(lambda a: tenet.from_dense(a, legs))(np.ones((2, 2))).data
    ).all()
