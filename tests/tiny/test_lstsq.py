from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tenet import tiny
from tests.dense.qr_checks import conditioned


def exact_solution(a, b):
    """The normal equations, solved in rational arithmetic."""
    both = np.vectorize(Fraction)(np.column_stack([a, b]).astype(float))
    rows = both[:, :-1].T @ both
    for j in range(len(rows)):
        pivot = rows[j] / rows[j, j]
        rows -= np.outer(rows[:, j], pivot)
        rows[j] = pivot
    return rows[:, -1].astype(float)


@given(
    n=st.integers(1, 10),
    extra=st.integers(0, 20),
    kappa=st.sampled_from([1, 1e2, 1e4, 1e5]),
    noise=st.sampled_from([0, 1e-4, 1]),
    seed=st.integers(0, 999),
)
def test_solves_the_rounded_problem_to_six_digits(
    n, extra, kappa, noise, seed
):
    rng = np.random.default_rng(seed)
    a = conditioned(n + extra, n, kappa, seed=seed)
    b = np.float32(a @ rng.normal(size=n) + noise * rng.normal(size=len(a)))
    truth = exact_solution(a, b)
    miss = np.linalg.norm(tiny.lstsq(a, b) - truth)
    assert miss <= 1e-6 * np.linalg.norm(truth)


def test_a_quintic_under_a_large_residual():
    a = np.arange(21.0)[:, None] ** np.arange(6)
    # A sixth difference is perpendicular to every quintic.
    residual = np.convolve(np.arange(15) % 4, [1, -6, 15, -20, 15, -6, 1])
    x = tiny.lstsq(a, a.sum(axis=1) + 1e4 * residual)
    np.testing.assert_allclose(x, 1, rtol=1e-5)


@pytest.mark.parametrize(
    ("columns", "unit"),
    [
        ([1e30, 1e30, 1e30], 1e30),
        ([1e-30, 1e-30, 1e-30], 1e-30),
        ([1e30, 1, 1e-30], 1),
        ([1e-37, 1e-30, 1], 1e-37),
        ([1e37, 1e30, 1], 1e37),
    ],
)
def test_extreme_scales(columns, unit):
    a = np.float32(conditioned(9, 3, 10) * np.array(columns))
    b = np.float32(unit * np.cos(np.arange(9)))
    np.testing.assert_allclose(tiny.lstsq(a, b), exact_solution(a, b), 1e-6)


def test_small_entries_of_b_survive_large_ones():
    sizes = [1e30, 1e-30]
    np.testing.assert_allclose(tiny.lstsq(np.diag(sizes), sizes), 1, 1e-6)


@pytest.mark.filterwarnings("error")
def test_a_solution_of_zero_is_no_cause_for_alarm():
    a = np.arange(7.0)[:, None] ** np.arange(3)
    assert not tiny.lstsq(a, np.zeros(7)).any()
    assert abs(tiny.lstsq(a, [1, -6, 15, -20, 15, -6, 1])).max() < 1e-9


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "x_shape"),
    [
        ((9, 3), (9, 19), (3, 19)),
        ((2, 9, 3), (9,), (2, 3)),
        ((2, 9, 3), (2, 9), (2, 3)),
        ((2, 9, 3), (9, 4), (2, 3, 4)),
        ((2, 1, 9, 3), (5, 9, 4), (2, 5, 3, 4)),
        ((9, 3), (9, 0), (3, 0)),
        ((9, 0), (9,), (0,)),
        ((0, 9, 3), (9,), (0, 3)),
    ],
)
def test_shapes(a_shape, b_shape, x_shape):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=a_shape), rng.normal(size=b_shape)
    x = tiny.lstsq(a, b)
    assert x.shape == x_shape and x.dtype == np.float32
    solve = np.linalg.pinv(a)
    vectors = len(x_shape) < len(a_shape)
    expected = (solve @ b[..., None])[..., 0] if vectors else solve @ b
    np.testing.assert_allclose(x, expected, atol=1e-6)


def test_the_input_is_left_alone():
    a, b = conditioned(9, 3, 10), np.arange(9, dtype="f")
    expected = tiny.lstsq(a, b)
    assert (a == conditioned(9, 3, 10)).all() and (b == range(9)).all()
    a.flags.writeable = False
    assert (
        tiny.lstsq(a, np.repeat(b, 2).astype(">i2")[::2]) == expected
    ).all()


@pytest.mark.parametrize("m", [3, 40, 3000])
@pytest.mark.parametrize("factor", [0, 1, 0.3])
def test_dependent_columns_are_refused(m, factor):
    x = np.random.default_rng(m).normal(size=m)
    with pytest.raises(np.linalg.LinAlgError, match="dependent"):
        tiny.lstsq(np.column_stack([x, np.ones(m), factor * x]), x**2)


@pytest.mark.filterwarnings("error")
def test_no_wrong_answer_is_silent():
    rng, answered = np.random.default_rng(0), 0
    for seed, kappa in enumerate(np.geomspace(1e6, 1e8, 400)):
        a = conditioned(30, 5, kappa, seed=seed)
        b = np.float32(a @ rng.normal(size=5) + 1e-6 * rng.normal(size=30))
        with suppress(np.linalg.LinAlgError, UserWarning):
            x = tiny.lstsq(a, b)
            truth = np.linalg.lstsq(np.float64(a), np.float64(b))[0]
            assert np.linalg.norm(x - truth) < 0.03 * np.linalg.norm(truth)
            answered += 1
    assert answered > 100


def test_a_hopeless_fit_warns_and_still_fits():
    t = np.linspace(3, 9, 80)
    a, b = t[:, None] ** np.arange(11), np.log(t)
    with pytest.warns(UserWarning, match="ill-conditioned"):
        x = tiny.lstsq(a, b)
    assert abs(a @ x - b).max() < 1e-3


@pytest.mark.parametrize(
    ("a", "b", "error", "message"),
    [
        ([[1], [2]], [1, 2, 3], ValueError, "2 rows, but b has 3"),
        ([[1, 2]], [1], ValueError, "as many rows"),
        ([[1]], [np.nan], ValueError, "NaN"),
        ([[1]], [1j], TypeError, "b must hold real"),
        ([[1]], [1e60], ValueError, "b has values outside"),
        ([[1e-30]], [1e30], ValueError, "overflows"),
    ],
)
def test_bad_input(a, b, error, message):
    with pytest.raises(error, match=message):
        tiny.lstsq(a, b)
