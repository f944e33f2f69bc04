"""Sums, norms and inner products."""

import re

import numpy as np
import pytest
from hypothesis import given

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, dagger
from tenet.symmetry import U1
from tests.examples import (
    GROUPS,
    assert_arrays_close,
    assert_close,
    matrix_map,
    tensors,
)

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


@pytest.mark.parametrize("dtype", [np.float32, np.complex64])
def test_long_sums_in_single_precision(run, dtype):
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


@given(tensors(GROUPS))
def test_arithmetic_is_that_of_dense_arrays(a):
    b = SymmetricTensor.random(a.legs, 1000, a.dtype)
    x, y = a.to_dense(), b.to_dense()
    assert x.dtype == a.dtype and x.shape == a.shape
    assert_close(SymmetricTensor.from_dense(x, a.legs), a)
    mixed = -a / 4 + np.float64(2) * b - b * 1j
    assert mixed.dtype == np.result_type(a.dtype, 1j)
    assert_arrays_close(a, mixed.to_dense(), -x / 4 + (2 - 1j) * y)
    assert_arrays_close(a, tenet.norm(a), np.linalg.norm(x.ravel()))
    assert_arrays_close(a, tenet.inner(a, a + b), np.vdot(x, x + y))
    assert_arrays_close(a, tenet.adjoint(a).to_dense(), x.conj())
