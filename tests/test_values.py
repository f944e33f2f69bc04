"""Sums, sums of many, look-ups and matrix functions on awkward input."""

import functools
import itertools
import pickle
import re
import warnings

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, dagger, linalg
from tenet.symmetry import U1, U1Sector
from tests import spectra
from tests import test_decompositions as checks
from tests.examples import (
    DTYPES,
    GROUPS,
    assert_close,
    dense_matrix,
    matrix_map,
    square_maps,
    tensors,
)
from tests.test_cases import diagonal, run  # noqa: F401

V = GradedSpace.new(U1, {0: 2, 1: 1})
PAIRINGS = [
    SymmetricTensor.__add__,
    SymmetricTensor.__sub__,
    tenet.inner,
    tenet.allclose,
]


@pytest.mark.parametrize("pair", PAIRINGS)
def test_axes_pair_with_axes(pair):
    m = SymmetricTensor.random([Leg(V, OUT), Leg(V, IN)], 0)
    a = SymmetricTensor.random([Leg(V, OUT)] * 2 + [Leg(V, IN)] * 2, 0)
    for x, y, remedy in [
        (m, m.transpose(1, 0), r"axis 0.*transpose\(1, 0\)"),
        (a, a.transpose(0, 2, 1, 3), r"axis 1.*transpose\(0, 2, 1, 3\)"),
        (a, tenet.adjoint(a), "tenet.dagger"),
        (a, tenet.repartition(a, [0], [1, 2, 3]), "axis 1.*repartition"),
        (m, tenet.direct_sum(m, m), "axis 0.*embed"),
        (m, a, "different legs"),
    ]:
        with pytest.raises(ValueError, match=remedy):
            pair(x, y)


@given(tensors())
def test_the_remedy_for_interleaved_legs_works(t):
    same = tenet.adjoint(dagger(t))
    if same.legs != t.legs:
        with pytest.raises(ValueError, match="transpose") as caught:
            t - same
        order = re.search(r"transpose\((.*?)\)", str(caught.value))[1]
        same = same.transpose(*map(int, order.split(",")))
    assert same == t


@given(square_maps(GROUPS))
def test_dagger_is_the_conjugate_transpose(t):
    assert dagger(t).legs == t.legs
    assert np.allclose(
        dense_matrix(dagger(t)), dense_matrix(t).conj().T, 0, 1e-5
    )


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_sums_in_single_precision(run, dtype):  # noqa: F811
    # Equal terms are the worst case: their roundings do not cancel.
    legs = matrix_map({0: np.empty((2048, 2048), dtype)}).legs
    t = SymmetricTensor(legs, np.full(2048**2, 1.1, dtype))
    found = run(
        lambda t: (
            tenet.inner(t, t),
            tenet.norm(t) ** 2,
            tenet.einsum("ab,ab", tenet.adjoint(t), t),
        ),
        t,
    )
    assert np.allclose(found, float(np.float32(1.1)) ** 2 * 2048**2, 1e-6)


def test_blocks_are_found_by_the_labels_that_make_them():
    t = SymmetricTensor.random([Leg(V, OUT), Leg(V, OUT), Leg(V, IN)], 0)
    matrices, blocks = tenet.to_matrices(t), tenet.to_blocks(t)
    assert matrices[1] is matrices[U1Sector(1)] is matrices.get(1)
    assert np.array_equal(blocks[0, 0, 0], t.to_dense()[:2, :2, :2])
    assert (0, 1, 1) in blocks and 0 in matrices
    for found, label in (matrices, 7), (matrices, "x"), (blocks, (1, 1, 1)):
        assert label not in found and found.get(label) is None
        with pytest.raises(KeyError):
            found[label]
    assert tenet.from_blocks(t.legs, pickle.loads(pickle.dumps(blocks))) == t


def test_matrices_and_blocks_pass_through_jax():
    t = SymmetricTensor.random([Leg(V, OUT), Leg(V, IN)], 0)
    matrices, blocks = jax.jit(
        lambda *parts: jax.tree.map(jnp.negative, parts)
    )(tenet.to_matrices(t), tenet.to_blocks(t))
    assert matrices[1] == blocks[1, 1] == -t.data[-1]
    assert tenet.from_matrices(t.legs, matrices) == -t


def test_a_refused_null_space_is_not_called_empty():
    with pytest.raises(
        ValueError, match=r"shapes guarantee no.*rank-deficient"
    ):
        linalg.right_null(matrix_map({0: [[1, 2], [2, 4]]}))


def outcome(function, t):
    try:
        return function(t).to_dense()
    except np.linalg.LinAlgError:
        return np.full(t.shape, np.nan)


@pytest.mark.parametrize("exponent", [None, -0.5, 0.3])
def test_equal_tensors_have_equal_functions(exponent):
    def function(t):
        if exponent is None:
            return linalg.logm(t)
        return linalg.matrix_power(t, exponent)

    compiled = jax.jit(function)
    # A power is exp(p log x), so it has |p log x| roundings: up to 23 here.
    close = functools.partial(np.allclose, rtol=1e-14, atol=0, equal_nan=True)
    cases = [1, 3, -1e-18], [-1e-18, 3, 1], [1e-20, 3, -1], [0, 3, 1]
    for values, dtype in itertools.product(cases, (float, complex)):
        w = linalg.eigh(diagonal(values[:2], values[2:]))[0].astype(dtype)
        first = outcome(function, w)
        second = outcome(function, SymmetricTensor(w.legs, w.data))
        assert first.dtype == second.dtype and close(first, second)
        if dtype is complex:
            traced = compiled(w).to_dense()
            failed = np.isnan(first).any()
            assert np.isnan(traced).any() if failed else close(traced, first)


@pytest.mark.parametrize("root_of", [linalg.sqrtm, jax.jit(linalg.sqrtm)])
@pytest.mark.parametrize("dtype", [float, np.float32])
@given(rng=spectra.SEEDS)
def test_the_root_of_a_singular_product_is_real(root_of, dtype, rng):
    x, y = rng.normal(size=(6, 2)), rng.normal(size=(6, 6))
    b = y @ y.T + np.eye(6)
    w, v = np.linalg.eigh(x.T @ b @ x)
    exact = x @ (v / w**0.5 @ v.T) @ x.T @ b
    with warnings.catch_warnings(action="error"):
        root = root_of(matrix_map({0: x @ x.T @ b}).astype(dtype))
    assert root.dtype == dtype
    assert_close(root, matrix_map({0: exact}))


@given(square_maps(GROUPS))
def test_funm_matches_scipy(t):
    h = (t + dagger(t)) / tenet.norm(t)
    for x in h, linalg.svdvals(h), linalg.eigvals(t / tenet.norm(t)):
        found = linalg.funm(x, np.cos)
        assert found.dtype == x.dtype and found.legs == x.legs
        exact = scipy.linalg.cosm(dense_matrix(x).astype(complex))
        assert np.allclose(dense_matrix(found), exact, 0, checks.rounding(t))
    assert_close(
        linalg.funm(h, lambda w: np.exp(1j * w)), linalg.expm(h, alpha=1j)
    )


def test_funm_on_every_backend(run):  # noqa: F811
    h = matrix_map({0: [[0, 2j], [-2j, 0]], 1: [[3]]})
    projector = run(lambda t: linalg.funm(t, lambda w: w > 0), h)
    assert np.allclose(projector.data, [0.5, 0.5j, -0.5j, 0.5, 1])
    clipped = run(lambda t: linalg.funm(t, lambda w: w.clip(0, 1)), h)
    assert_close(clipped, projector)
    turned = run(lambda t: linalg.funm(t, jnp.exp), diagonal([1j * np.pi, 0]))
    assert np.allclose(turned.data, [-1, 0, 0, 1])


def test_funm_refuses_what_it_cannot_do():
    skew, one = matrix_map({0: [[1, 1], [0, 2]]}), diagonal([1], [0])
    with pytest.raises(ValueError, match="funm needs a Hermitian map"):
        linalg.funm(skew, np.exp)
    assert np.isnan(
        jax.jit(lambda t: linalg.funm(t, jnp.exp))(skew).data
    ).all()
    with pytest.raises(ValueError, match="one number for each value"):
        linalg.funm(one, np.sum)
    with pytest.raises(ValueError, match="charge=1"):
        linalg.funm(one, jnp.log)
    with pytest.raises(TypeError, match="function"):
        linalg.funm(one, "exp")


def test_a_long_block_in_single_precision_has_a_rank():
    t = matrix_map({0: np.eye(2, 2**23 + 1, dtype=np.float32)})
    assert linalg.rank(t) == 2


@pytest.mark.parametrize("dtype", DTYPES)
@given(data=st.data())
def test_decompositions_of_real_spectra(dtype, data):
    t = data.draw(spectra.maps(spectra.OBLONG, dtype))
    for check in checks.CHECKS:
        check(t, ((0,), (1,)))
    request = data.draw(checks.REQUESTS)
    best = linalg.select_bond(t, max_bond=request["max_bond"] + 5)
    u, s, vh = linalg.svd_truncated(t, max_bond=request["max_bond"] + 5)
    error = tenet.norm(t - u @ s @ vh) - best.discarded_weight**0.5
    assert abs(error) <= checks.rounding(t) * tenet.norm(t)
    h = data.draw(spectra.maps(spectra.SQUARE, dtype, hermitian=True))
    skewed = [data.draw(spectra.non_normal(n, dtype)) for n in (6, 3)]
    for t in h, spectra.as_map(skewed, dtype):
        checks.check_eigh(t)
        checks.check_eig(t)
        checks.check_expm(t, -0.3)
    for x in h @ h, t:
        assert linalg.sqrtm(x).dtype == dtype
        assert_close(linalg.sqrtm(x) @ linalg.sqrtm(x), x)
