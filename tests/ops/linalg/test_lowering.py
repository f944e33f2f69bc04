"""What every decomposition must cope with: NaN, extreme scales, no blocks."""

import itertools

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, Leg, SymmetricTensor, adjoint, linalg, norm
from tenet.symmetry import SU2, SU2Sector
from tests.examples import (
    TRACEABLE,
    assert_close,
    bond,
    diagonal,
    matrix_map,
    values,
    with_an_infinity,
)

SCALES = [
    (1e200, float),
    (1e-200, float),
    (1e25, np.float32),
    (1e-25, np.float32),
    (1e-200, complex),
]


@pytest.mark.parametrize("function", TRACEABLE)
def test_infinite_input(function, on):
    with pytest.raises(ValueError, match="NaN or Inf"):
        function(on(with_an_infinity()))


@pytest.mark.parametrize(
    "function",
    [linalg.svd_truncated, linalg.select_bond, linalg.eigh_truncated],
)
def test_nan_names_its_sector(function, on):
    with pytest.raises(ValueError, match="charge=1"):
        function(on(diagonal([1], [np.nan], [3])), max_bond=1)


@pytest.mark.parametrize(("scale", "dtype"), SCALES)
def test_truncation_at_extreme_scales(scale, dtype, on):
    t = on(diagonal(scale * np.array([1, 0.5, 1e-9])).astype(dtype))
    assert np.isclose(norm(t) / scale, 1.25**0.5)
    for renorm, mode in itertools.product(
        (False, True), ("rsum2", "rsum1", "rel")
    ):
        options = {"cutoff": 1e-6, "cutoff_mode": mode, "renorm": renorm}
        for s in (
            linalg.svd_truncated(t, **options)[1],
            linalg.eigh_truncated(t, **options)[0],
        ):
            assert np.allclose(values(s) / scale, [1, 0.5])
    assert tenet.allclose(t, t * (1 + 1e-9), atol=0) and not tenet.allclose(
        t, 1.1 * t, atol=0
    )


@pytest.mark.parametrize(("scale", "dtype"), SCALES)
@pytest.mark.parametrize("n", [3, 120])
def test_everything_scales(scale, dtype, n):
    unit = SymmetricTensor.random(diagonal([1] * n, [1] * 2).legs, 0, dtype)
    unit = unit / norm(unit)
    positive = unit @ adjoint(unit) + tenet.identity(unit.codomain, dtype)
    for function, power, t in [
        (linalg.svdvals, 1, unit),
        (lambda t: linalg.polar(t)[1], 1, unit),
        (lambda t: linalg.qr(t)[1], 1, unit),
        (
            lambda t: linalg.svd_truncated(t, max_bond=2, method="randomized")[
                1
            ],
            1,
            unit,
        ),
        (lambda t: linalg.eigh(t)[0], 1, positive),
        (linalg.inv, -1, positive),
        (linalg.pinv, -1, positive),
        (linalg.sqrtm, 0.5, positive),
        (linalg.sqrtm, 0.5, positive + unit / 2),
        (linalg.cholesky, 0.5, positive),
        (lambda t: linalg.solve(t, t), 0, positive),
    ]:
        found = function(scale * t) * scale**-power
        assert found.dtype == function(t).dtype
        assert_close(found, function(t), 2000 * np.finfo(dtype).eps)


def test_integer_input(run):
    t = diagonal([3, -4])
    assert t.dtype == float
    assert values(run(linalg.svd, t)[1]).tolist() == [4, 3]
    assert values(run(linalg.eigh, t)[0]).tolist() == [-4, 3]
    spin = diagonal([2], provider=SU2, labels=[SU2Sector(1)])
    cup = run(lambda t: tenet.repartition(t, (0, 1), ()), spin)
    assert np.allclose(cup.to_dense(), 2 * np.eye(2))


def test_legs_that_cannot_couple(run):
    t = SymmetricTensor.random([Leg(bond(q0=2), OUT), Leg(bond(q1=3), IN)], 0)
    for function in linalg.svd, linalg.qr, linalg.lq:
        first, *_, last = run(function, t)
        assert first.shape == (2, 0) and last.shape == (0, 3)
    assert run(linalg.left_null, t).legs[-1].space == bond(q0=2)
    w, p = run(linalg.polar, t)
    assert w @ p == t and p.data.tolist() == [0] * 9
    with pytest.raises(ValueError, match="no singular values"):
        linalg.svd_truncated(t, max_bond=1)


@pytest.mark.parametrize(
    "function", [linalg.qr, linalg.left_null, linalg.pinv]
)
def test_the_very_top_of_the_range_is_refused(function):
    with pytest.raises(ValueError, match="scale the tensor down"):
        function(matrix_map({0: np.float32([[2e38], [1e38]])}))
