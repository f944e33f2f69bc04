"""Properties of every decomposition, against dense arrays where they exist."""

import numpy as np
import pytest
import scipy.linalg
from hypothesis import assume, given
from hypothesis import strategies as st

import tenet
from tenet import adjoint, linalg, norm, repartition, to_matrices
from tenet.ops.linalg.keep_rule import MODES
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


def diagonals(t):
    blocks = [np.asarray(b) for b in to_matrices(t).values()]
    assert all(np.array_equal(b, np.diag(b.diagonal())) for b in blocks)
    return [b.diagonal() for b in blocks]


def check_svd(t, axes):
    u, s, vh = linalg.svd(t, axes)
    assert (
        u.dtype == vh.dtype == t.dtype and s.dtype == np.finfo(t.dtype).dtype
    )
    assert not any(leg.dual for leg in s.legs)
    assert_close(u @ s @ vh, repartition(t, *axes))
    assert_close(u @ (s @ vh), repartition(t, *axes))
    assert_isometry(u)
    assert_isometry(adjoint(vh))
    assert_close(linalg.svdvals(t, axes), s)
    assert all((np.diff(x) <= 0).all() and x[-1] >= 0 for x in diagonals(s))


def check_qr_and_lq(t, axes):
    (q, r), (ell, p) = linalg.qr(t, axes), linalg.lq(t, axes)
    assert {x.dtype for x in (q, r, ell, p)} == {t.dtype}
    for product in q @ r, ell @ p:
        assert_close(product, repartition(t, *axes))
    assert_isometry(q)
    assert_isometry(adjoint(p))
    for upper in r, adjoint(ell):
        assert not any(
            np.tril(b, -1).any() for b in to_matrices(upper).values()
        )


def check_polar(t, axes):
    moved = repartition(t, *axes)
    for side in "left", "right":
        w, p = linalg.polar(t, axes, side)
        assert w.structure == moved.structure and w.dtype == p.dtype == t.dtype
        assert_close(w @ p if side == "left" else p @ w, moved)
        assert_close(w @ adjoint(w) @ w, w)
        assert_close(p, tenet.dagger(p))
        for b in to_matrices(p).values():
            assert np.linalg.eigvalsh(b).min() >= -rounding(t) * norm(t)


def check_null_spaces(t, axes):
    moved = repartition(t, *axes)
    for function, flip in (
        (linalg.left_null, lambda x: x),
        (linalg.right_null, adjoint),
    ):
        q = linalg.qr(flip(moved))[0]
        missing = (
            q.structure.rows.space.reduced_dim - q.domain[0].space.reduced_dim
        )
        if not missing:
            with pytest.raises(ValueError, match="shapes guarantee no"):
                function(t, axes)
            continue
        n = flip(function(t, axes))
        assert n.domain[0].space.reduced_dim == missing and n.dtype == t.dtype
        assert_isometry(n)
        assert norm(adjoint(n) @ flip(moved)) <= rounding(t) * norm(t)


def check_eigh(t):
    h = t + tenet.dagger(t)
    w, v = linalg.eigh(h)
    assert v.dtype == t.dtype and w.dtype == np.finfo(t.dtype).dtype
    assert_close(v @ w @ adjoint(v), h)
    assert_isometry(v)
    assert all((np.diff(x) >= 0).all() for x in diagonals(w))
    by_size, v = linalg.eigh(h, bond=w.legs[0].space)
    assert all((np.diff(abs(x)) <= 0).all() for x in diagonals(by_size))
    assert_close(v @ by_size @ adjoint(v), h)


def check_eig(t):
    w, v = linalg.eig(t)
    assert w.dtype == v.dtype == np.result_type(t.dtype, 1j)
    assert norm(t @ v - v @ w) <= rounding(t) * norm(t) * norm(v)
    for x, b in zip(diagonals(linalg.eigvals(t)), to_matrices(t).values()):
        assert (
            abs((x**2).sum() - np.trace(b @ b)) <= rounding(t) * norm(t) ** 2
        )


def check_expm(t, alpha):
    result = linalg.expm(t, alpha=alpha)
    assert result.dtype == np.result_type(t.dtype, alpha)
    exact = {
        c: scipy.linalg.expm(alpha * np.array(b, complex))
        for c, b in to_matrices(t).items()
    }
    tolerance = rounding(t) * max(1, abs(alpha) * norm(t) / 4)
    assert_close(result, tenet.from_matrices(t.legs, exact), tolerance)


def check_truncation(t, axes, request):
    """Against the rule spelled out one value at a time."""
    s = linalg.svd(t, axes)[1]
    everything = sorted(
        (-float(x), c, i)
        for c, values in zip(to_matrices(s), diagonals(s))
        for i, x in enumerate(values)
    )
    sizes = [-x for x, _, _ in everything]
    qdims = [t.provider.qdim(c) for _, c, _ in everything]
    cutoff, mode = request["cutoff"], request["cutoff_mode"]

    def survives(k):
        if sum(qdims[: k + 1]) > request["max_bond"]:
            return False
        if mode in ("abs", "rel"):
            return sizes[k] > cutoff * (sizes[0] if mode == "rel" else 1)
        weights = [d * x ** int(mode[-1]) for d, x in zip(qdims, sizes)]
        return sum(weights[k:]) >= cutoff * (
            sum(weights) if mode[0] == "r" else 1
        )

    count = sum(map(survives, range(len(sizes))))
    if not count:
        with pytest.raises(
            ValueError, match=r"every value|no singular values"
        ):
            linalg.svd_truncated(t, axes, **request)
        return
    selection = linalg.select_bond(t, axes, **request)
    assert [x[1:] for x in selection.kept] == [
        x[1:] for x in everything[:count]
    ]
    assert len(selection.discarded) == len(sizes) - count
    u, s, vh = linalg.svd_truncated(t, axes, **request)
    assert s.legs[0].space == selection.bond and u.dtype == t.dtype
    x, y, z = linalg.svd(t, axes, bond=selection.bond)
    assert_close(s, y)
    for product in u @ s @ vh, x @ y @ z:
        error = norm(repartition(t, *axes) - product)
        assert abs(error - selection.discarded_weight**0.5) <= rounding(
            t
        ) * norm(t)
    u, s, vh = linalg.svd_truncated(t, axes, **request, renorm=True)
    assert abs(norm(u @ s @ vh) - norm(t)) <= rounding(t) * norm(t)


CHECKS = [check_svd, check_qr_and_lq, check_polar, check_null_spaces]
ALPHAS = st.sampled_from([1e-3, -0.3, 1.0, 0.5j, -7j, 60j])
REQUESTS = st.fixed_dictionaries(
    {
        "max_bond": st.integers(1, 30),
        "cutoff": st.sampled_from([0.0, 0.013, 0.21, 0.77]),
        "cutoff_mode": st.sampled_from(MODES),
    }
)


@pytest.mark.parametrize("check", CHECKS)
@given(split=splits())
def test_any_map(check, split):
    before = split[0].data.copy()
    check(*split)
    assert np.array_equal(split[0].data, before)


@given(square_maps(), ALPHAS)
def test_square_maps(t, alpha):
    check_eigh(t)
    check_eig(t)
    check_expm(t + tenet.dagger(t) if abs(alpha) > 1 else t, alpha)


@given(splits(ranks=(2, 4)), REQUESTS)
def test_truncation(split, request_):
    check_truncation(*split, request_)


@pytest.mark.parametrize("dtype", DTYPES)
def test_blocks_large_enough_for_threads(dtype):
    rng = np.random.default_rng(0)

    def random_map(*shapes):
        t = matrix_map(dict(enumerate(map(np.zeros, shapes))))
        return tenet.SymmetricTensor.random(t.legs, rng, dtype)

    t = random_map(
        (130, 110),
        (30, 400),
        (500, 27),
        (1, 900),
        (700, 2),
        (3, 3),
        (125, 125),
    )
    for check in CHECKS:
        check(t, ((0,), (1,)))
    request = {"max_bond": 120, "cutoff": 0.013, "cutoff_mode": "rsum2"}
    check_truncation(t, ((0,), (1,)), request)
    t = random_map((150, 150), (140, 140), (49, 49), (26, 26), (2, 2))
    check_eigh(t)
    check_expm(t, 0.2)
    check_eig(t)
    h = t + tenet.dagger(t)
    assert_close(linalg.eigvalsh(h), linalg.eigh(h)[0])


@given(splits(GROUPS, (2, 4)), st.integers(4, 20))
def test_eckart_young_and_nesting(split, max_bond):
    t, axes = split
    assume(
        t.data.size
        and max(repartition(t, *axes).structure.labels.qdims) <= max_bond
    )
    dense = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
    u, s, vh = linalg.svd_truncated(t, axes, max_bond=max_bond)
    error = norm(repartition(t, *axes) - u @ s @ vh)
    best = np.linalg.norm(dense[s.shape[0] :])
    assert abs(error - best) <= rounding(t) * norm(t)
    small, large = (
        linalg.select_bond(t, axes, max_bond=max_bond + more)
        for more in (0, 3)
    )
    assert large.kept[: small.reduced_dim] == small.kept
    assert not small.discarded or 0 <= small.undershoot < small.next_dense_cost


@given(square_maps(GROUPS), st.integers(8, 20))
def test_eigh_truncated_keeps_the_largest_magnitudes(t, max_bond):
    h = t + tenet.dagger(t)
    w, v = linalg.eigh_truncated(h, max_bond=max_bond)
    dense = np.linalg.eigvalsh(dense_matrix(h))
    largest = dense[np.argsort(-abs(dense))[: w.shape[0]]]
    gap = np.sort(w.to_dense().diagonal()) - np.sort(largest)
    assert abs(gap).max() <= rounding(t) * norm(h)
    assert_close(h @ v, v @ w)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("n", [3, 20, 60, 90])
def test_eigvals_come_in_the_order_of_eig(n, dtype):
    legs = matrix_map({0: np.zeros((n, n))}).legs
    for seed in range(5):
        t = tenet.SymmetricTensor.random(legs, seed, dtype)
        assert_close(linalg.eigvals(t), linalg.eig(t)[0])


def test_methods_of_a_map():
    t = matrix_map({0: [[2, 1], [1, 3]], 1: [[4]]})
    view = t.as_map()
    for name in "svd", "qr", "lq", "polar", "eigh", "eig", "eigvals", "expm":
        assert getattr(view, name)() == getattr(linalg, name)(t)
    assert view.polar("right") == linalg.polar(t, side="right")
    assert view.select_bond(max_bond=1) == linalg.select_bond(t, max_bond=1)


def svd_rounding(shape, dtype):
    """A bound on the backward error of an SVD, relative to the matrix.

    The reduction applies min(shape) reflections from each side, and each may
    add an error of eps times the matrix. The roundings within a sum over the
    long side add up like a random walk. By Weyl's inequality, no singular
    value moves by more than the whole error.
    """
    return (2 * min(shape) + max(shape) ** 0.5) * float(np.finfo(dtype).eps)


@given(
    st.sampled_from([(100, 100), (101, 170), (230, 100), (25, 1700)]),
    st.floats(0, 1),
    st.sampled_from([0, 1e-15, 1e-9, 1e-4, 0.16, 0.17]),
    st.sampled_from([0, 0.01, 0.3]),
    st.sampled_from(DTYPES),
)
def test_graded_spectra_on_large_blocks(shape, share, level, rate, dtype):
    """A plateau, a step and a tail: every route of the large SVD."""
    rng, k = np.random.default_rng(0), min(shape)
    exact = np.where(
        np.arange(k) <= share * k, 1, level * np.exp(-rate * np.arange(k))
    )
    unit = [1, 1j * (np.dtype(dtype).kind == "c")]
    x, y = (np.linalg.qr(rng.normal(size=(n, k, 2)) @ unit)[0] for n in shape)
    t = matrix_map({0: x * exact @ y.T}).astype(dtype)
    u, s, vh = linalg.svd(t)
    bound = svd_rounding(shape, dtype)  # the largest value is 1
    assert abs(diagonals(s)[0] - exact).max() <= bound
    assert_close(u @ s @ vh, t, bound)
    assert_isometry(u)
    assert_isometry(adjoint(vh))


@given(
    st.sampled_from([(120, 120), (110, 150), (260, 100)]),
    st.sampled_from([0.02, 0.1, 0.3, 1.0, 800.0]),
    st.sampled_from([1, 2, 7, 40]),
    st.integers(1, 100),
    st.sampled_from(["rotated", "diagonal", "ascending"]),
    st.sampled_from(DTYPES),
)
def test_leading_vectors_of_a_large_block(
    shape, rate, copies, rank, basis, dtype
):
    """Copies of a value, and a sparse matrix, defeat Lanczos's ordering."""
    rng, k = np.random.default_rng(rank), min(shape)
    exact = np.exp(-rate * (np.arange(k) // copies * copies))
    unit = [1, 1j * (np.dtype(dtype).kind == "c")]
    x, y = (np.linalg.qr(rng.normal(size=(n, k, 2)) @ unit)[0] for n in shape)
    if basis != "rotated":
        x, y = (
            np.eye(n, k)[:, :: -1 if basis == "ascending" else 1]
            for n in shape
        )
    a = x * exact @ y.T
    t = matrix_map({0: a if unit[1] else a.real}).astype(dtype)
    u, s, vh = linalg.svd(t, bond=tenet.GradedSpace.new(t.provider, {0: rank}))
    bound = svd_rounding(shape, dtype)  # the largest value is 1
    assert abs(diagonals(s)[0] - exact[:rank]).max() <= bound
    # The bound holds for each pair of vectors, so we take them one by one.
    by_columns = (t @ adjoint(vh) - u @ s).to_dense()
    by_rows = (adjoint(u) @ t - s @ vh).to_dense()
    assert np.linalg.norm(by_columns, axis=0).max() <= bound
    assert np.linalg.norm(by_rows, axis=1).max() <= bound
    assert_isometry(u)
    assert_isometry(adjoint(vh))


@pytest.mark.parametrize("unit", [1, 1j])
def test_a_truncation_has_the_signs_of_the_whole(unit):
    rng = np.random.default_rng(0)
    x, y = (
        np.linalg.qr(rng.normal(size=(150, 150, 2)) @ [1, unit])[0]
        for _ in "xy"
    )
    t = matrix_map({0: x * 0.9 ** np.arange(150) @ y})
    whole, some = linalg.svd(t)[0], linalg.svd_truncated(t, max_bond=40)[0]
    assert np.allclose(some.to_dense(), whole.to_dense()[:, :40], 0, 1e-11)
