"""Reprs and plots of traced and batched tensors."""

import jax
import numpy as np
import pytest

import tenet
from tenet.linalg import svd
from tests.showing import MAP, text_of


@pytest.mark.parametrize("show", [repr, text_of])
def test_reprs_under_jax(show):
    t, seen = MAP.to_backend("jax"), []
    jax.eval_shape(lambda x: seen.append(show(x)), t)
    assert "traced" in seen[0] and "traced" not in show(t)
    assert "batch of 3" in show(jax.vmap(lambda x: x * t)(np.ones(3)))
    assert "no data" in show(jax.tree.map(lambda _: object(), t))
    assert "float64" in show(svd(t)[1])


def test_traced_and_batched_tensors_are_not_drawn():
    blocks, t = tenet.plot.blocks, MAP.to_backend("jax")
    for error, message, call, *arguments in [
        (TypeError, "traced", jax.jit(blocks), t),
        (ValueError, "batch", blocks, jax.tree.map(lambda x: x[None], t)),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)
