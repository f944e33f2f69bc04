"""The SVD across legs of every kind."""

import itertools

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import SU2, U1, SU2Sector, ZNProvider, fZ2
from tests.examples import dense_matrix, values


@pytest.mark.parametrize("provider", [U1, ZNProvider(3)], ids=repr)
def test_every_dual_pattern_and_split(provider):
    space = GradedSpace.new(provider, {0: 1, 1: 2, -1: 3})
    for duals in itertools.product((False, True), repeat=3):
        t = SymmetricTensor.random(
            map(Leg, [space] * 3, (OUT, OUT, IN), duals), 0
        )
        for order, cut in itertools.product(
            itertools.permutations(range(3)), range(4)
        ):
            axes = order[:cut], order[cut:]
            u, s, vh = linalg.svd(t, axes)
            assert not (u.legs[-1].dual or vh.legs[0].dual)
            dense = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
            assert np.allclose(np.sort(values(s))[::-1], dense[dense > 1e-12])


def test_two_fermionic_legs(on):
    mode = GradedSpace.new(fZ2, {0: 1, 1: 1})
    kinds = list(itertools.product((OUT, IN), (False, True)))
    for first, second, order in itertools.product(
        kinds, kinds, ((0, 1), (1, 0))
    ):
        t = on(
            tenet.from_dense(
                np.diag([0.8, 0.6]), [Leg(mode, *first), Leg(mode, *second)]
            )
        )
        u, s, vh = linalg.svd(t, (order[:1], order[1:]))
        assert np.allclose(values(s), [0.8, 0.6])
        crossed = order != t.structure.out_axes + t.structure.in_axes[::-1]
        assert np.allclose(values(u @ s @ vh), [0.8, -0.6 if crossed else 0.6])


def test_eight_legs_of_three_spins():
    space = GradedSpace.new(SU2, {SU2Sector(j): 1 for j in range(3)})
    t = SymmetricTensor.random([Leg(space, OUT)] * 4 + [Leg(space, IN)] * 4, 0)
    axes = (0, 2, 4, 6), (1, 3, 5, 7)
    dense = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
    assert np.allclose(
        np.sort(values(linalg.svd(t, axes)[1]))[::-1], dense, 0, 1e-11
    )


def test_four_large_spins():
    space = GradedSpace.new(SU2, {SU2Sector(100): 1})
    # Crossed, the identity is a single singlet of length 101.
    s = linalg.svd(tenet.identity([space, space]), ((0, 2), (1, 3)))[1]
    assert np.allclose(s.data, 101 * np.eye(101)[0], 0, 1e-12)
