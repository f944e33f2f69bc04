"""Roots, logarithms and powers under jit."""

import functools

import jax
import numpy as np
import pytest
from hypothesis import given

from tenet import linalg
from tests import spectra
from tests.checks import (
    check_root_of_a_singular_product,
    outcome,
    power_or_logm,
    same_powers,
    spectra_near_zero,
)

COMPILED_SQRTM = jax.jit(linalg.sqrtm)


@pytest.mark.parametrize("exponent", [None, -0.5, 0.3])
def test_equal_tensors_have_equal_functions_under_jit(exponent):
    function = functools.partial(power_or_logm, exponent)
    compiled = jax.jit(function)
    for w in spectra_near_zero(complex):
        first, traced = outcome(function, w), compiled(w).to_dense()
        failed = np.isnan(first).any()
        assert np.isnan(traced).any() if failed else same_powers(traced, first)


@pytest.mark.parametrize("dtype", [float, np.float32])
@given(rng=spectra.SEEDS)
def test_the_root_of_a_singular_product_is_real_under_jit(dtype, rng):
    check_root_of_a_singular_product(COMPILED_SQRTM, dtype, rng)
