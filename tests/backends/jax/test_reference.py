"""The reference backend as the oracle for JAX, eager and compiled."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given, settings

import tenet
from tenet import GradedSpace, SymmetricTensor, adjoint, linalg
from tenet.symmetry import SU2
from tests.backends.oracle import (
    check_against_reference,
    near_one,
    of_a_hermitian_map,
    of_a_map_near_one,
    of_any_map,
)
from tests.examples import SPINS
from tests.operations import PAIRS, svd_product
from tests.spectra import as_map, isometry, maps

FEW = settings(max_examples=5)
# The shapes are fixed, so that all examples share one compilation.
OBLONG, SQUARE = [(6, 4)], [(4, 4)]
jitted = functools.cache(jax.jit)


def eagerly(function, t):
    return function(t.to_backend("jax"))


def check(function, t, condition=1.0):
    for run in eagerly, lambda f, t: jitted(f)(t):
        check_against_reference(run, function, t, condition)


@FEW
@given(maps(OBLONG, complex))
def test_factorizations(t):
    check(of_any_map, t)


@FEW
@given(maps(SQUARE, float, hermitian=True))
def test_hermitian_maps(t):
    check(of_a_hermitian_map, t)


@FEW
@given(maps(SQUARE, float))
def test_inverses_and_powers(t):
    check_against_reference(eagerly, of_a_map_near_one, near_one(t), 3)
    check(linalg.pinv, near_one(t), condition=3)


def test_a_truncation_of_a_large_block():
    rng = np.random.default_rng(0)
    u, v = (isometry(rng, n, 120, float) for n in (300, 120))
    t = as_map([u * 0.7 ** np.arange(120) @ v.T, [[0.5]]], float)
    bond = GradedSpace.new(SU2, {SPINS[0]: 4, SPINS[1]: 1})
    assert linalg.select_bond(t.to_backend("jax"), max_bond=6).bond == bond
    gap = 0.7**3 - 0.7**4
    check(lambda t: svd_product(*linalg.svd(t, bond=bond)), t, 1 / gap)


@pytest.mark.parametrize("symmetry", ["fermions", "Fibonacci"])
def test_moves_and_products(symmetry):
    def function(t):
        moved = tenet.braid(t, ((2, 0), (1, 3)), range(4))
        return moved, adjoint(t) @ t, tenet.trace(t), tenet.norm(t)

    legs = tenet.identity(PAIRS[symmetry]).legs
    check(function, SymmetricTensor.random(legs, 0))
