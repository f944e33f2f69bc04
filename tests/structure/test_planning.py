"""A leg move as a product of factors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.ops.moves import apply_plans, changing_sides
from tenet.structure import planning, recoupling
from tenet.symmetry import SU2, SU2Sector
from tests.examples import POOLS, assert_close, tensors


def step_by_step(t, *move):
    """A move in which nearly every elementary step is its own factor."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(recoupling, "LINKS_PER_FACTOR", 0)
        patch.setattr(recoupling, "LINKS_PER_PATH", 0)
        patch.setattr(planning, "recouple", recoupling.recouple.__wrapped__)
        return planning.plan_move.__wrapped__(t.structure, *move)


@given(tensors({x: [] for x in POOLS if not x.abelian}, (4, 5)), st.data())
def test_factors_move_as_their_product_does(t, data):
    order, levels = (data.draw(st.permutations(range(t.ndim))) for _ in "ab")
    cut = data.draw(st.integers(0, t.ndim))
    sides = changing_sides(t, order[:cut], order[cut:])
    found = apply_plans(t, *step_by_step(t, *sides, tuple(levels), (0,)))
    expected = tenet.braid(
        tenet.twist(t, 0), (order[:cut], order[cut:]), levels
    )
    assert np.finfo(found.dtype) == np.finfo(t.dtype)
    assert_close(found, expected)


def test_factors_on_every_backend(run):
    v = GradedSpace.new(SU2, {SU2Sector(1): 2, SU2Sector(2): 1})
    t = SymmetricTensor.random([Leg(v, OUT)] * 3 + [Leg(v, IN)] * 2, 0)
    structure, plans = step_by_step(
        t, *changing_sides(t, (4, 1), (3, 0, 2)), None
    )
    assert len(plans) > 3
    expected = t.to_dense().transpose(4, 1, 3, 0, 2)
    found = run(lambda t: apply_plans(t, structure, plans), t)
    assert np.allclose(found.to_dense(), expected)
