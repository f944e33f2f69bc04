"""Gradients through quimb."""

import os

import jax
import numpy as np

import tenet
from tests.examples import matrix_map

os.environ["NUMBA_DISABLE_JIT"] = "1"  # quimb would spend 20 s compiling

MAP = matrix_map({0: [[1.0, 2], [3, 4]], 1: [[5.0]]})


def test_gradient_through_quimb():
    def trace_of_square(t):
        product = tenet.to_quimb(t, "ab") @ tenet.to_quimb(t, "bc")
        return tenet.from_quimb(product, t.legs).to_dense().trace()

    gradient = jax.grad(trace_of_square)(MAP.to_backend("jax"))
    assert np.allclose(gradient.to_dense(), 2 * MAP.to_dense().T)
