"""Odd objects to show, and ways to read reprs and plots."""

from xml.etree import ElementTree

import numpy as np
from matplotlib.figure import Figure

import tenet
from tenet import OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1, Symmetry
from tests.examples import matrix_map

MAP = matrix_map({0: np.diag([1.0, -4]), 1: np.diag([2j, 0, 3])})
SCALAR = SymmetricTensor(tenet.Structure(U1, ()), [2.0])
EMPTY = SymmetricTensor.zeros([Leg(GradedSpace.new(U1, {1: 2}), OUT)])
WIDE = GradedSpace.new(U1, {q: 1 + 8 * (q == 777) for q in range(2000)})


class Twofold(Symmetry):
    """Fusion rules alone: 1 ⊗ 1 holds 0 once and 1 twice."""

    unit = 0

    def fuse(self, a, b):
        return {0: 1, 1: 2} if a and b else {a + b: 1}


def text_of(x):
    """What a reader sees; the parser also checks that the tags balance."""
    return "".join(ElementTree.fromstring(x._repr_html_()).itertext())


def axes():
    return Figure(layout="constrained").subplots()


def drawn(plot, *arguments):
    ax = axes()
    assert plot(*arguments, ax=ax) is ax
    ax.figure.draw_without_rendering()
    return ax
