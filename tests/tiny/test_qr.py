"""What every QR promises, whether it is written in NumPy or in C."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tenet import dense, tiny
from tests.dense.qr_checks import (
    IN_NUMPY,
    check_qr,
    conditioned,
    each,
    gaussian,
    orthogonality_loss,
)

IN_C = {
    "tiny.mgs": tiny.mgs,
    "tiny.hqr": partial(tiny.hqr, mode="reduced"),
    "tiny.hqr-complete": tiny.hqr,
}


ALL = IN_NUMPY | IN_C
THIN = {name: f for name, f in ALL.items() if "complete" not in name}


tall_shapes = st.tuples(st.integers(1, 20), st.integers(0, 20)).map(
    lambda sizes: (sum(sizes), sizes[0])
)


entries = st.one_of(
    st.integers(-2, 2).map(float),
    st.floats(-(2.0**120), 2.0**120, width=32),
)


@given(a=arrays(np.float32, tall_shapes, elements=entries))
def test_any_finite_matrix(a):
    for qr in ALL.values():
        check_qr(a, *qr(a))
    for mgs in dense.mgs, tiny.mgs:
        check_qr(a, *mgs(a, reorthogonalize=False), orthogonal=False)


@each({"dense": dense.mgs, "tiny": tiny.mgs})
def test_one_pass_reproduces_a_after_losing_orthogonality(qr):
    a = np.float32(np.linspace(0, 1, 179)[:, None] ** np.arange(178))
    check_qr(a, *qr(a, reorthogonalize=False), orthogonal=False)


@given(shape=tall_shapes, seed=st.integers(0, 999))
def test_c_and_numpy_agree_with_lapack(shape, seed):
    a = conditioned(*shape, kappa=10, seed=seed)
    q, r = np.linalg.qr(a.astype(float))
    signs = np.sign(r.diagonal())
    for qr in THIN.values():
        for ours, theirs in zip(qr(a), (q * signs, r * signs[:, None])):
            np.testing.assert_allclose(ours, theirs, atol=5e-6, rtol=0)


@each(ALL)
@pytest.mark.parametrize("shape", [(200, 20), (50, 50), (31, 3)])
def test_every_condition_number(qr, shape):
    for kappa in 1, 1e2, 1e4, 1e6, 1e7, 1e12:
        a = conditioned(*shape, kappa)
        check_qr(a, *qr(a))


@each({"dense": dense.mgs, "tiny": tiny.mgs})
def test_the_second_pass_matters(qr):
    a = conditioned(200, 20, 1e4)
    assert 2e-5 < orthogonality_loss(qr(a, reorthogonalize=False)[0]) < 1e-3
    assert orthogonality_loss(qr(a)[0]) < 5e-7


@each(THIN)
@pytest.mark.parametrize("scale", [1e25, 1e-25, 1e30, 1e-30, 6e37, 1e-38])
def test_extreme_scales(qr, scale):
    q, r = qr(np.float32([[3 * scale], [4 * scale]]))
    np.testing.assert_allclose(q, [[0.6], [0.8]], rtol=5e-7)
    np.testing.assert_allclose(r, [[5 * scale]], rtol=5e-7)


@each(ALL)
def test_a_tiny_remainder_is_kept(qr):
    _, r = qr(np.float32([[1, 1], [0, 3e-30], [0, 4e-30]]))
    np.testing.assert_allclose(r[1, 1], 5e-30, rtol=5e-7)


@each(
    ALL
    | {
        "dense.mgs-once": partial(dense.mgs, reorthogonalize=False),
        "tiny.mgs-once": partial(tiny.mgs, reorthogonalize=False),
    }
)
def test_zero_and_dependent_columns(qr):
    x = gaussian((30, 4))
    for a in (
        [[0, 3], [0, 4]],
        [[1, 1], [2, 2], [3, 3]],
        np.zeros((9, 9)),
        np.ones((40, 40)),
        np.hstack([x, 3 * x, x @ gaussian((4, 5))]),
    ):
        a = np.float32(a)
        check_qr(a, *qr(a))


@each(THIN)
def test_errors_do_not_grow_with_the_height(qr):
    a = np.float32(0.1 + 0.01 * gaussian((300_000, 4)))
    a[:, 0] = 0.1
    check_qr(a, *qr(a))


@each(ALL)
def test_layout_and_type_do_not_matter(qr):
    plain = np.random.default_rng(0).integers(-9, 9, (11, 5)).astype(float)
    expected = qr(plain)
    for dtype in "f4", "f8", ">f4", ">f8", "i1", ">i8", "f2":
        a = plain.astype(dtype)
        frozen = a.copy()
        frozen.flags.writeable = False
        unaligned = np.frombuffer(bytearray(1) + a.tobytes(), dtype, offset=1)
        for variant in (
            *(a, a.tolist(), frozen, np.asfortranarray(a)),
            np.repeat(a[::-1], 2, axis=1)[::-1, ::2],
            unaligned.reshape(a.shape),
        ):
            for ours, theirs in zip(qr(variant), expected):
                assert ours.dtype.isnative
                np.testing.assert_allclose(ours, theirs, atol=2e-5)
            np.testing.assert_array_equal(variant, plain)


@each(ALL)
@pytest.mark.parametrize("shape", [(0, 0), (3, 0)])
def test_no_columns(qr, shape):
    check_qr(np.zeros(shape), *qr(np.zeros(shape)))


@each(ALL)
@pytest.mark.parametrize(
    ("a", "error", "message"),
    [
        ([[1], [np.nan]], ValueError, "NaN or infinity"),
        ([[1], [-np.inf]], ValueError, "NaN or infinity"),
        (np.full((2, 2), 3e38, "f"), ValueError, "overflows float32"),
        ([1, 2], ValueError, "must be a matrix"),
        ([["1"]], TypeError, "must hold"),
        ([[None]], TypeError, "must hold"),
    ],
)
def test_bad_input(qr, a, error, message):
    with pytest.raises(error, match=message):
        qr(a)


@each({"dense": dense.hqr, "tiny": tiny.hqr})
def test_modes(qr):
    a = gaussian((5, 2))
    assert [x.shape for x in qr(a, mode="reduced")] == [(5, 2), (2, 2)]
    assert [x.shape for x in qr(a, mode="complete")] == [(5, 5), (5, 2)]
    with pytest.raises(ValueError, match="mode must be"):
        qr(a, mode="economic")


@each({"dense": dense.hqr, "tiny": tiny.hqr})
def test_a_triangle_is_left_exactly_alone(qr):
    a = abs(np.triu(gaussian((11, 11))))
    q, r = qr(a)
    assert (q == np.eye(11)).all() and (r == a).all()
