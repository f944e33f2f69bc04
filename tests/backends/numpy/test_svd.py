"""Every route of the SVD of a large block."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import adjoint, linalg
from tests.checks import diagonals
from tests.examples import DTYPES, assert_close, assert_isometry, matrix_map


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
