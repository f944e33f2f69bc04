"""Saving JAX tensors."""

import jax
import numpy as np
import pytest

import tenet
from tests.storage.saving import SMALL, again, assert_identical


def test_jax_tensors_load_as_numpy(tmp_path):
    path = tmp_path / "file.npz"
    t = SMALL.astype(complex).to_backend("jax")
    factors = jax.jit(tenet.linalg.svd)(t)
    for a, b in zip(again(factors, path), factors, strict=True):
        assert a.backend == "numpy"
        assert_identical(a, b)
    with pytest.raises(TypeError, match=r"jax\.jit"):
        jax.jit(lambda x: tenet.save(x, path))(t)
    with pytest.raises(ValueError, match="batch"):
        tenet.save(jax.vmap(lambda x: t * x)(np.ones(2)), path)
