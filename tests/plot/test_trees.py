"""Drawings of fusion trees."""

import pytest

import tenet
from tenet import FusionTree
from tenet.symmetry import U1, Fibonacci
from tests.showing import Twofold, drawn


@pytest.mark.parametrize(
    "tree, provider, labels",
    [
        (FusionTree((), 0), U1, "0"),
        (FusionTree((5,), 5), U1, "5 5"),
        (FusionTree((1, 2, 4), 7, (3,)), U1, "1 2 4 3 7"),
        (FusionTree(("tau", "tau"), 0), Fibonacci, "tau tau I"),
        (FusionTree((1, 1, 1), 0, (1,), (1, 0)), Twofold(), "1 1 1 1 0 μ=1"),
    ],
)
def test_labels_of_a_tree(tree, provider, labels):
    ax = drawn(tenet.plot.tree, tree, provider)
    assert [text.get_text() for text in ax.texts] == labels.split()
