"""Forests aimed at some coupled sectors."""

from hypothesis import given
from hypothesis import strategies as st

from tenet import GradedSpace
from tenet.structure.spaces import sublist
from tenet.structure.trees import Forest
from tenet.symmetry import SUNProvider, SUNSector
from tests.examples import POOLS, legs_over


def check_aimed_forest(provider, legs, keep):
    """A forest with `ends` has the whole one's trees there, in order."""
    whole = Forest(provider, legs)
    ends = sublist(whole.coupled, tuple(keep() for _ in whole.coupled.sectors))
    expected = [tree for tree in whole.trees if tree.coupled in ends.position]
    assert Forest(provider, legs, ends).trees == expected


@given(st.sampled_from(list(POOLS)), st.data())
def test_aiming_a_forest_only_drops_trees(provider, data):
    legs = data.draw(st.lists(legs_over(provider), min_size=1, max_size=5))
    legs = tuple((leg.space.labels, leg.dual) for leg in legs)
    check_aimed_forest(provider, legs, lambda: data.draw(st.booleans()))


def test_aiming_a_forest_keeps_multiplicities():
    table = {SUNSector(x): 1 for x in [(0, 0), (1, 0), (1, 1), (3, 0)]}
    labels = GradedSpace.new(SUNProvider(3), table).labels
    legs, first = ((labels, False), (labels, True), (labels, False)), [True]
    check_aimed_forest(
        SUNProvider(3), legs, lambda: bool(first and first.pop())
    )
