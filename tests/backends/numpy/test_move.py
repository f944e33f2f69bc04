"""The two ways to carry out a plan."""

from hypothesis import given

from tenet.backends.numpy import move
from tenet.ops.moves import changing_sides
from tenet.structure.planning import plan_move
from tests.examples import assert_arrays_close, splits


@given(splits())
def test_tables_and_views_move_alike(split):
    t, axes = split
    for plan in plan_move(t.structure, *changing_sides(t, *axes), None)[1]:
        by_views = move._move_by_views(t.data, plan)
        assert by_views.dtype == t.dtype
        assert_arrays_close(t, by_views, move._move_by_table(t.data, plan))
