"""Roots, logarithms and powers, against SciPy and on awkward input."""

import functools

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given
from hypothesis import strategies as st

import tenet
from tenet import SymmetricTensor, adjoint, linalg, norm
from tests import spectra
from tests.checks import (
    assert_dense,
    check_root_of_a_singular_product,
    outcome,
    power_or_logm,
    same_powers,
    spectra_near_zero,
    values_of,
)
from tests.examples import (
    DOUBLES,
    GROUPS,
    assert_close,
    dense_matrix,
    matrix_map,
    rounding,
    square_maps,
)


@pytest.mark.parametrize("exponent", [None, -0.5, 0.3])
def test_equal_tensors_have_equal_functions(exponent):
    function = functools.partial(power_or_logm, exponent)
    for w in *spectra_near_zero(float), *spectra_near_zero(complex):
        first = outcome(function, w)
        second = outcome(function, SymmetricTensor(w.legs, w.data))
        assert first.dtype == second.dtype and same_powers(first, second)


@pytest.mark.parametrize("dtype", [float, np.float32])
@given(rng=spectra.SEEDS)
def test_the_root_of_a_singular_product_is_real(dtype, rng):
    check_root_of_a_singular_product(linalg.sqrtm, dtype, rng)


@given(
    square_maps(GROUPS, DOUBLES), st.sampled_from([-2, -0.5, 0, 0.3, 3, 1.5])
)
def test_square_maps(t, exponent):
    one = tenet.identity(t.codomain)
    assume(linalg.cond(t) < 1e3)
    b = SymmetricTensor.random([*t.codomain, t.domain[0]], 1, complex)
    assert_dense(linalg.inv(t), scipy.linalg.inv(dense_matrix(t)))
    assert_dense(
        linalg.solve(t, b),
        scipy.linalg.solve(dense_matrix(t), dense_matrix(b)),
    )
    h, positive = t + tenet.dagger(t), t @ adjoint(t)
    assert np.allclose(
        values_of(linalg.eigvalsh(h)), scipy.linalg.eigvalsh(dense_matrix(h))
    )
    factor = linalg.cholesky(positive)
    assert_close(factor @ adjoint(factor), positive)
    assert not any(
        np.triu(x, 1).any() for x in tenet.to_matrices(factor).values()
    )
    for x in positive, t + 1.1 * norm(t) * one, linalg.svdvals(t):
        a = dense_matrix(x)
        assert linalg.sqrtm(x).dtype == linalg.logm(x).dtype == x.dtype
        assert_dense(linalg.sqrtm(x), scipy.linalg.sqrtm(a))
        assert_dense(linalg.expm(linalg.logm(x)), a)
        # Rounding `a` moves a power by its exponent times the condition.
        expected = scipy.linalg.fractional_matrix_power(a, exponent)
        error = dense_matrix(linalg.matrix_power(x, exponent)) - expected
        bound = (1 + abs(exponent) * np.linalg.cond(a)) * rounding(x)
        assert np.linalg.norm(error) <= bound * np.linalg.norm(expected)
    for x in t, h:
        assert_close(linalg.matrix_power(linalg.sqrtm(x), 2), x, 1e-10)


def test_principal_branches():
    for a in [[-4, 0], [0, 9]], [[1, 1], [0, 1]], [[0, -1], [1, 0]]:
        assert_dense(linalg.sqrtm(matrix_map({0: a})), scipy.linalg.sqrtm(a))
        assert_dense(linalg.logm(matrix_map({0: a})), scipy.linalg.logm(a))


def test_rounding_does_not_pick_the_branch():
    a = SymmetricTensor.random(matrix_map({0: np.eye(6)}).legs, 0, complex)
    h, minus = a + tenet.dagger(a), -tenet.identity(a.codomain, complex)
    assert_close(linalg.sqrtm(minus), -1j * minus)
    for function in linalg.sqrtm, linalg.logm:
        for noise in 1e-13 * a, -1e-13 * a:
            assert_close(function(h + noise), function(h), 1e-9)


@pytest.mark.parametrize(
    "block",
    [[[0, 1], [0, 0]], [[1, -1], [1, -1]], [[0, 1, 0], [0, 0, 0], [0, 0, 4]]],
)
@pytest.mark.parametrize("exponent", [0.25, 0.5])
def test_roots_that_do_not_exist(block, exponent):
    with pytest.raises(np.linalg.LinAlgError):
        linalg.matrix_power(matrix_map({0: block}), exponent)
