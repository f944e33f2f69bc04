"""Reprs in text and HTML."""

from hypothesis import given

import tenet
from tenet import OUT, FusionTree, GradedSpace, Leg, SymmetricTensor
from tenet.linalg import select_bond
from tenet.symmetry import U1
from tenet.symmetry.abelian import U1Provider
from tests.examples import tensors
from tests.showing import EMPTY, MAP, SCALAR, WIDE, Twofold, drawn, text_of


class Awkward(U1Provider):
    def describe(self, a):
        return f"<i>&$\\no{a.charge}^$\n"

    def __repr__(self):
        return "<script>"


@given(tensors())
def test_html_lists_every_sector_of_every_leg(t):
    text = text_of(t)
    assert str(t.dtype) in text and text.count("axis") == t.ndim
    assert text.count("dual") == sum(leg.dual for leg in t.legs)
    for leg in t.legs:
        for c, m in leg.space.sectors:
            chip = f"{t.provider.describe(c)}: {m}"
            assert all(chip in text_of(x) for x in (t, leg, leg.space))


def test_html_of_a_selection():
    text = text_of(select_bond(MAP, max_bond=2, renorm=True))
    for fact in (
        "0: 1 of 2",
        "1: 1 of 3",
        "kept 2 of 5",
        "weight 5 ",
        "smallest kept 3 ",
        "largest dropped 2 ",
        f"rescaled by {(30 / 25) ** 0.5:.6g}",
    ):
        assert fact in text
    assert "dropped" not in text_of(select_bond(MAP, max_bond=9))


def test_reprs_stay_short():
    t = tenet.identity(WIDE)
    for x in WIDE, t.legs[0], t, select_bond(t, max_bond=1500):
        assert len(repr(x)) < 300 and len(x._repr_html_()) < 8000
        assert "777: 9" in text_of(x) and "1,990 more" in text_of(x)
    many = SymmetricTensor.zeros([Leg(GradedSpace.new(U1, {0: 1}), OUT)] * 60)
    assert "50 more legs" in text_of(many)


def test_odd_objects_have_reprs():
    assert "0 legs" in text_of(SCALAR) and "no blocks" in text_of(EMPTY)
    assert "dim 0" in text_of(GradedSpace.new(U1, {}))
    assert "1: 3" in text_of(GradedSpace.new(Twofold(), {1: 3}))


def test_names_are_shown_literally():
    provider = Awkward()
    t = tenet.identity(GradedSpace.new(provider, {0: 1, 1: 2}))
    selection, name = select_bond(t, max_bond=2), "<i>&$\\no1^$ "
    for x in t, t.legs[0], t.legs[0].space, selection:
        assert name in text_of(x) and "<script>" in text_of(x)
    for plot, x in (tenet.plot.blocks, t), (tenet.plot.spectrum, selection):
        assert drawn(plot, x).get_xticklabels()[1].get_text() == name
    ax = drawn(tenet.plot.tree, FusionTree((0, 1), 1), provider)
    assert ax.texts[-1].get_text() == name
