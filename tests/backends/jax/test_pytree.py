"""Containers of blocks as pytrees."""

import jax
import jax.numpy as jnp

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1

V = GradedSpace.new(U1, {0: 2, 1: 1})


def test_matrices_and_blocks_pass_through_jax():
    t = SymmetricTensor.random([Leg(V, OUT), Leg(V, IN)], 0)
    matrices, blocks = jax.jit(
        lambda *parts: jax.tree.map(jnp.negative, parts)
    )(tenet.to_matrices(t), tenet.to_blocks(t))
    assert matrices[1] == blocks[1, 1] == -t.data[-1]
    assert tenet.from_matrices(t.legs, matrices) == -t
