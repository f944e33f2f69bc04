"""funm with functions from JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from tenet import linalg
from tests.examples import diagonal, matrix_map


def test_funm_takes_a_function_from_jax(run):
    turned = run(lambda t: linalg.funm(t, jnp.exp), diagonal([1j * np.pi, 0]))
    assert np.allclose(turned.data, [-1, 0, 0, 1])


def test_funm_refuses_what_it_cannot_do_with_jax():
    skew, one = matrix_map({0: [[1, 1], [0, 2]]}), diagonal([1], [0])
    assert np.isnan(
        jax.jit(lambda t: linalg.funm(t, jnp.exp))(skew).data
    ).all()
    with pytest.raises(ValueError, match="charge=1"):
        linalg.funm(one, jnp.log)
