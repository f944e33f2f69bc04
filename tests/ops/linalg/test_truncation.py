"""Truncated factors, against the rule and against dense arrays."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import tenet
from tenet import linalg, norm, repartition
from tests.checks import REQUESTS, check_truncation
from tests.examples import (
    GROUPS,
    assert_close,
    bond,
    dense_matrix,
    diagonal,
    matrix_map,
    rounding,
    splits,
    square_maps,
)


def test_a_sector_leaves_the_bond(on):
    t = on(diagonal([1], [1e-14]))
    u, s, vh = linalg.svd_truncated(t, cutoff=1e-10)
    assert s.legs[0].space == bond(q0=1) and np.isclose(
        norm(t - u @ s @ vh), 1e-14, atol=0
    )


def test_ties_are_settled_alike_by_every_route():
    rng = np.random.default_rng(0)
    t = matrix_map(
        {
            q: np.linalg.qr(rng.normal(size=(n, n)))[0]
            for q, n in enumerate((5, 40, 130))
        }
    )
    for max_bond in range(1, 175, 12):
        found = linalg.select_bond(t, max_bond=max_bond).bond
        assert (
            linalg.svd_truncated(t, max_bond=max_bond)[1].legs[0].space
            == found
        )


@given(splits(ranks=(2, 4)), REQUESTS)
def test_truncation(split, request_):
    check_truncation(*split, request_)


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
