"""Which values a truncation keeps."""

import numpy as np
import pytest

from tenet import linalg
from tenet.symmetry import SU2, SU2Sector
from tests.examples import bond, diagonal, matrix_map


def test_ties(on):
    t = on(diagonal([1, 0.5], [0.5, 0.1]))
    assert linalg.select_bond(t, max_bond=2).bond == bond(q0=2)
    assert linalg.select_bond(t, max_bond=2, degeneracy_tol=1e-8).bond == bond(
        q0=1
    )
    for tolerance in None, 1e-8:
        found = linalg.select_bond(
            on(diagonal([1] * 4)), max_bond=2, degeneracy_tol=tolerance
        )
        assert (found.reduced_dim, found.discarded_weight) == (2, 2)


def test_multiplets_stay_whole(on):
    spins = [SU2Sector(0), SU2Sector(2)]
    t = on(diagonal([1], [0.8], provider=SU2, labels=spins))
    found = linalg.select_bond(t, max_bond=3)
    assert found.kept == ((1, spins[0], 0),) and found.next_multiplet == (
        0.8,
        spins[1],
        0,
    )
    assert (found.undershoot, found.next_dense_cost) == (2, 3)
    assert np.isclose(found.discarded_weight, 1.92)
    found = linalg.select_bond(t, max_bond=4)
    assert (found.dense_dim, found.next_multiplet, found.next_dense_cost) == (
        4,
        None,
        0,
    )


def test_the_six_modes(on):
    kept = {"abs": 3, "sum2": 3, "sum1": 3, "rel": 2, "rsum1": 2, "rsum2": 1}
    t = on(diagonal([4, 2, 1]))
    for mode, count in kept.items():
        assert (
            linalg.select_bond(t, cutoff=0.3, cutoff_mode=mode).reduced_dim
            == count
        )
    assert linalg.select_bond(t, cutoff=0.3).reduced_dim == kept["rsum2"]


def test_values_on_the_threshold(on):
    t = on(diagonal([4, 2, 1]))
    for mode, cutoff, count in (
        ("abs", 2, 1),
        ("rel", 0.5, 1),
        ("sum2", 5, 2),
        ("sum1", 1, 3),
    ):
        assert (
            linalg.select_bond(t, cutoff=cutoff, cutoff_mode=mode).reduced_dim
            == count
        )


def test_zeros(on):
    t = on(diagonal([1, 0]))
    assert linalg.select_bond(t, max_bond=2).reduced_dim == 2
    assert linalg.select_bond(t, cutoff=0, cutoff_mode="abs").reduced_dim == 1
    _, s, _, found = linalg.svd_with_selection(0 * t, max_bond=1, renorm=True)
    assert s.data.tolist() == [0] and found.scale == 1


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
