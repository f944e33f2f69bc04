"""Matrix functions and refined truncation, against SciPy on dense arrays."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given
from hypothesis import strategies as st

import tenet
from tenet import SymmetricTensor, adjoint, linalg, norm
from tenet.symmetry import SU2, SU2Sector
from tests.examples import (
    DTYPES,
    GROUPS,
    assert_close,
    assert_isometry,
    dense_matrix,
    matrix_map,
    rounding,
    splits,
    square_maps,
)

DOUBLES = [float, complex]


def assert_dense(t, expected):
    assert np.allclose(dense_matrix(t), expected, 1e-9, 1e-9)


def values_of(t):
    return np.sort(t.to_dense().diagonal())


@given(splits(GROUPS, (2, 4), DOUBLES))
def test_any_map(split):
    t, axes = split
    a = dense_matrix(t, axes)
    assert_dense(linalg.pinv(t, axes), scipy.linalg.pinv(a))
    assert linalg.rank(t, axes) == np.linalg.matrix_rank(a)
    ours, theirs = (
        values_of(linalg.svdvals(t, axes))[::-1],
        scipy.linalg.svdvals(a),
    )
    assert np.allclose(ours, theirs[: len(ours)])
    assert np.isclose(1 / linalg.cond(t, axes), theirs[-1] / (theirs[0] or 1))
    if axes[0]:
        moved = tenet.repartition(t, *axes)
        b = SymmetricTensor.random(
            [*moved.codomain, t.legs[0].on(tenet.IN)], 1
        )
        expected = scipy.linalg.lstsq(a, dense_matrix(b), cond=1e-12)[0]
        assert_dense(linalg.lstsq(moved, b), expected)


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


@pytest.mark.parametrize(
    "function",
    [
        linalg.inv,
        linalg.logm,
        linalg.cholesky,
        lambda t: linalg.solve(t, t + tenet.identity(t.codomain)),
        lambda t: linalg.matrix_power(t, -1.5),
    ],
)
@pytest.mark.parametrize("block", [np.zeros((2, 2)), np.ones((2, 2))])
def test_singular_blocks_are_named(function, block):
    with pytest.raises(np.linalg.LinAlgError, match="charge=1"):
        function(matrix_map({0: [[1]], 1: block}))


@given(splits(ranks=(2, 4), dtypes=DOUBLES))
def test_fixed_gauges_do_not_depend_on_a_phase(split):
    t = tenet.repartition(split[0], *split[1])
    assume(t.data.size)
    (u, s, vh), (x, _, _) = (
        linalg.svd(z * t, fix_phases=True) for z in (1, -1j)
    )
    assert_close(u @ s @ vh, t)
    assert_close(u, x, 1e-9)
    for b in tenet.to_matrices(u).values():
        assert np.allclose(
            b[abs(b).argmax(0), range(b.shape[1])], abs(b).max(0)
        )
    for factor in (
        linalg.qr(t, positive=True)[1],
        linalg.lq(t, positive=True)[0],
    ):
        assert all(
            np.allclose(b.diagonal(), abs(b.diagonal()))
            for b in tenet.to_matrices(factor).values()
        )
    if t.structure.rows.space == u.domain[0].space:
        assert_close(linalg.eigh(-t @ adjoint(t), fix_phases=True)[1], u, 1e-7)
    assert_close(linalg.svd_truncated(t, cutoff=0, fix_phases=True)[0], u)


@pytest.mark.parametrize("method", ["mgs", "hqr", "tiny_mgs", "tiny_hqr"])
@given(split=splits(GROUPS, dtypes=[float, np.float32]))
def test_other_qr_kernels(method, split):
    (q, r), (ell, p) = (
        f(*split, method=method) for f in (linalg.qr, linalg.lq)
    )
    if split[0].data.size:
        assert q.dtype == (np.float32 if "tiny" in method else split[0].dtype)
    for product in q @ r, ell @ p:
        assert_close(product, tenet.repartition(split[0], *split[1]))
    assert_isometry(q)
    assert_isometry(adjoint(p))


@pytest.mark.parametrize(
    ("options", "kept"),
    [
        ({"max_bond": 3, "degeneracy_tol": 1e-6}, 1),
        ({"max_bond": 3, "degeneracy_tol": 1e-12}, 2),
        ({"max_bond": 4, "degeneracy_tol": 1e-6}, 4),
        ({"max_bond": 3, "degeneracy_tol": 1e-6, "min_bond": 2}, 3),
        ({"cutoff": 0.9, "cutoff_mode": "rel", "min_bond": 2}, 2),
        (
            {
                "cutoff": 0.9,
                "cutoff_mode": "rel",
                "min_bond": 2,
                "degeneracy_tol": 1e-6,
            },
            4,
        ),
        ({"cutoff": 5, "cutoff_mode": "abs", "min_bond": 1}, 1),
        ({"cutoff": 0.5, "min_bond": 99}, 5),
    ],
)
def test_min_bond_and_degeneracy_tol(options, kept):
    t = matrix_map({0: np.diag([1, 0.5, 0.1]), 1: np.diag([0.5 + 1e-9, 0.5])})
    *factors, selection = linalg.svd_with_selection(t, **options)
    assert (
        selection == linalg.select_bond(t, **options)
        and selection.reduced_dim == kept
    )
    assert tuple(factors) == linalg.svd_truncated(t, **options)
    assert (
        linalg.eigh_truncated(-t, **options)[0].legs[0].space == selection.bond
    )


def decaying(rates, dtype, shape=(150, 120)):
    rng, blocks = np.random.default_rng(0), {}
    for two_j, rate in enumerate(rates):
        x, y = (
            np.linalg.qr(
                rng.normal(size=(n, min(shape), 2))
                @ [1, 1j * (np.dtype(dtype).kind == "c")]
            )[0]
            for n in shape
        )
        blocks[SU2Sector(two_j)] = (
            x * np.exp(-rate * np.arange(min(shape))) @ y.T
        )
    return matrix_map(blocks, SU2).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES[1:3])
@pytest.mark.parametrize(
    "rates", [(0.1, 0.1, 0.1), (0.02, 0.9, 0.3), (1e-3, 2e-3), (0.5, 50)]
)
@pytest.mark.parametrize(
    "options",
    [
        {"max_bond": 25},
        {"cutoff": 1e-4},
        {"cutoff": 0.03, "cutoff_mode": "rel"},
        {"cutoff": 0.1, "cutoff_mode": "rsum1"},
    ],
)
def test_randomized_truncation(dtype, rates, options):
    t = decaying(rates, dtype)
    best = linalg.select_bond(t, **options)
    u, s, vh, found = linalg.svd_with_selection(
        t, method="randomized", **options
    )
    assert_isometry(u)
    error, slack = norm(t - u @ s @ vh), 50 * np.finfo(dtype).eps * norm(t)
    assert abs(error - found.discarded_weight**0.5) <= slack
    assert abs(found.dense_dim - best.dense_dim) <= 3
    optimum = linalg.select_bond(t, max_bond=int(found.dense_dim))
    assert error <= 1.01 * optimum.discarded_weight**0.5 + slack
    assert (u, s, vh) == linalg.svd_truncated(
        t, method="randomized", **options
    )
    u, s, vh = linalg.svd(t, bond=best.bond, method="randomized", seed=5)
    assert norm(t - u @ s @ vh) <= 1.01 * best.discarded_weight**0.5 + slack


@pytest.mark.parametrize("n", [10, 50, 200])
def test_a_numerically_singular_product_is_refused(n):
    for seed in range(10):
        a = np.random.default_rng(seed).normal(size=(n, n - 1))
        with pytest.raises(np.linalg.LinAlgError):
            linalg.inv(matrix_map({0: a @ a.T}))
    linalg.inv(matrix_map({0: np.c_[a, np.ones(n)]}).astype(np.float32))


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


def test_a_randomized_cutoff_on_a_flat_spectrum():
    t = matrix_map({0: np.random.default_rng(0).normal(size=(300, 300))})
    options = {"cutoff": 0.9, "cutoff_mode": "rel"}
    found = linalg.select_bond(t, method="randomized", **options)
    assert found.bond == linalg.select_bond(t, **options).bond
