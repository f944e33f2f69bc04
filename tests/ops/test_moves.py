"""Leg moves: transpositions, braids and twists."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import SU2, U1, SU2Sector
from tests.examples import (
    ANYONS,
    DOUBLES,
    FERMIONS,
    GROUPS,
    assert_arrays_close,
    assert_close,
    partitions,
    ring,
    splits,
    tensors,
)


@given(splits(GROUPS, (1, 5)))
def test_repartition_is_a_transposition(split):
    t, (left, right) = split
    moved = tenet.repartition(t, left, right)
    assert moved.dtype == t.dtype
    assert [x.side for x in moved.legs] == [OUT] * len(left) + [IN] * len(
        right
    )
    expected = t.to_dense().transpose(left + right)
    assert_arrays_close(t, moved.to_dense(), expected)
    assert_arrays_close(t, t.transpose(left + right).to_dense(), expected)


@given(splits(FERMIONS))
def test_fermions_gain_a_sign_for_each_crossing(split):
    t, (left, right) = split
    odd = [
        np.repeat(
            [
                getattr(c, "components", [c])[0].parity
                for c, _ in leg.space.sectors
            ],
            [m * t.provider.qdim(c) for c, m in leg.space.sectors],
        )
        for leg in t.legs
    ]
    odd, expected, new = np.ix_(*odd), t.to_dense(), left + right[::-1]
    for x, y in itertools.combinations(ring(t), 2):
        if new.index(x) > new.index(y):
            expected = expected * (1 - 2 * odd[x] * odd[y])
    moved = tenet.repartition(t, left, right)
    assert_arrays_close(t, moved.to_dense(), expected.transpose(left + right))


@given(splits(), st.data())
def test_moves_compose_and_invert(split, data):
    t, (left, right) = split
    order, once = left + right, tenet.repartition(t, left, right)
    second = data.draw(partitions(once))
    direct = [[order[axis] for axis in side] for side in second]
    assert_close(
        tenet.repartition(once, *second), tenet.repartition(t, *direct)
    )
    sides = t.structure.out_axes, t.structure.in_axes
    back = [[order.index(axis) for axis in side] for side in sides]
    assert_close(tenet.repartition(once, *back), tenet.repartition(t, *sides))


@given(tensors(ANYONS, (2, 5)), st.data())
def test_a_braid_is_undone_at_the_same_levels(t, data):
    axes, levels = (data.draw(st.permutations(range(t.ndim))) for _ in "ab")
    braided = tenet.braid(t, axes, levels)
    assert np.finfo(braided.dtype) == np.finfo(t.dtype)
    assert_arrays_close(t, tenet.norm(braided), tenet.norm(t))
    back = tenet.braid(braided, np.argsort(axes), np.take(levels, axes))
    assert_close(back, t)


@pytest.mark.parametrize(
    "space",
    [
        GradedSpace.new(U1, {-1: 31, 0: 40, 1: 29}),
        GradedSpace.new(SU2, {SU2Sector(0): 37, SU2Sector(1): 41}),
    ],
)
def test_large_blocks(space):
    t = SymmetricTensor.random(
        [Leg(space, IN), Leg(space, OUT), Leg(space, IN, True)], 0, complex
    )
    dense = t.to_dense()
    assert_close(SymmetricTensor.from_dense(dense, t.legs), t)
    moved = tenet.repartition(t, (2, 0), (1,))
    assert_arrays_close(t, moved.to_dense(), dense.transpose(2, 0, 1))
    assert_arrays_close(t, tenet.adjoint(t).to_dense(), dense.conj())


@given(tensors(ANYONS, (2, 4), DOUBLES))
def test_a_twist_turns_a_braid_into_a_rotation(t):
    first, *others = ring(t)
    order, levels = [*others, first], np.argsort(ring(t))
    across = tenet.braid(t, (order, ()), levels)
    assert_close(tenet.twist(across, -1), tenet.repartition(t, order, ()))
    assert_close(tenet.twist(tenet.twist(t, 0), 0, turns=-1), t)
