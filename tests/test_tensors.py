import copy
import itertools
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.backends.numpy import move
from tenet.ops.moves import changing_sides
from tenet.structure.routes import route_of
from tenet.symmetry import SU2, U1, SU2Sector
from tests.examples import (
    ANYONS,
    FERMIONS,
    GROUPS,
    assert_close,
    dense_matrix,
    legs_over,
    partitions,
    ring,
    rounding,
    splits,
    tensors,
)


def assert_arrays_close(t, ours, theirs):
    gap = np.linalg.norm(np.ravel(ours - theirs))
    assert gap <= rounding(t) * max(1, np.linalg.norm(np.ravel(theirs)))


@given(tensors())
def test_round_trips(t):
    assert tenet.from_matrices(t.structure, tenet.to_matrices(t)) == t
    assert SymmetricTensor.from_blocks(t.legs, tenet.to_blocks(t)) == t
    assert pickle.loads(pickle.dumps(t)) == t == copy.deepcopy(t)
    assert tenet.adjoint(tenet.adjoint(t)) == t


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


@given(tensors(GROUPS, (1, 3)), st.data())
def test_composition_is_a_matrix_product(a, data):
    extra = data.draw(legs_over(a.provider, [IN]))
    b = SymmetricTensor.random([extra, *(x.mirrored() for x in a.domain)], 1)
    assert_arrays_close(
        a, dense_matrix(a @ b), dense_matrix(a) @ dense_matrix(b)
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


@given(splits())
def test_tables_and_views_move_alike(split):
    t, axes = split
    for plan in route_of(t.structure, *changing_sides(t, *axes), None).plans:
        by_views = move._move_by_views(t.data, plan)
        assert by_views.dtype == t.dtype
        assert_arrays_close(t, by_views, move._move_by_table(t.data, plan))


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


def test_nothing_aliases_the_callers_array():
    space = GradedSpace.new(U1, {0: 2})
    legs, mine = [Leg(space, OUT), Leg(space, IN)], np.ones((2, 2))
    made = [
        SymmetricTensor(legs, mine.ravel()),
        SymmetricTensor.from_dense(mine, legs),
        SymmetricTensor.from_blocks(legs, {(0, 0): mine}),
        tenet.from_matrices(legs, {0: mine}),
    ]
    mine[...] = 7
    for t in made:
        t.to_dense()[...] = 8
        assert (t.data == 1).all()
        with pytest.raises(ValueError, match="read-only"):
            tenet.to_matrices(t)[U1.unit][0, 0] = 9
