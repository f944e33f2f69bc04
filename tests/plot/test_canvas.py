"""What all plots share: size, empty input and refusals."""

import subprocess
import sys

import numpy as np
import pytest

import tenet
from tenet import FusionTree, GradedSpace
from tenet.symmetry import SU2, U1, SU2Sector
from tests.examples import matrix_map
from tests.showing import EMPTY, MAP, SCALAR, WIDE, axes, drawn


def test_large_plots_stay_small():
    t = tenet.identity(WIDE)
    for plot in tenet.plot.blocks, tenet.plot.spectrum:
        ax = plot(t, ax=axes())
        assert len(ax.get_xticks()) < 40 and len(ax.get_children()) < 20
    huge = tenet.identity(GradedSpace.new(U1, {0: 90_000}))
    picture = tenet.plot.blocks(huge, ax=axes()).images[0].get_array()
    assert np.array_equal(picture, np.eye(200))


def test_nothing_to_draw():
    for plot, t, reason in [
        (tenet.plot.blocks, EMPTY, "no blocks"),
        (tenet.plot.spectrum, EMPTY, "no values"),
        (tenet.plot.spectrum, 0 * MAP, "all values are zero"),
    ]:
        assert plot(t, ax=axes()).texts[0].get_text() == reason
    assert drawn(tenet.plot.blocks, SCALAR).images[0].get_array() == 2


def test_bad_input():
    blocks, spectrum, tree = (
        getattr(tenet.plot, x) for x in tenet.plot.__all__
    )
    half = SU2Sector(1)
    for error, message, call, *arguments in [
        (TypeError, "SymmetricTensor", blocks, np.eye(2)),
        (TypeError, "one Axes", lambda: blocks(MAP, ax=[axes()])),
        (TypeError, "BondSelection", spectrum, [1, 2]),
        (ValueError, "diagonal", spectrum, matrix_map({0: np.ones((2, 2))})),
        (ValueError, "square", spectrum, matrix_map({0: np.eye(2, 3)})),
        (ValueError, "NaN", spectrum, matrix_map({0: [[np.nan]]})),
        (TypeError, "FusionTree", tree, (1, 2), U1),
        (TypeError, "symmetry", tree, FusionTree((1,), 1), "U1"),
        (ValueError, "1 inner", tree, FusionTree((1, 1, 1), 3), U1),
        (ValueError, "no fusion", tree, FusionTree((1,), 2), U1),
        (ValueError, "0 ways", tree, FusionTree((half, half), half), SU2),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)


def test_without_matplotlib():
    code = """
import sys
sys.modules["matplotlib"] = None
import tenet
t = tenet.identity(tenet.GradedSpace.new(tenet.symmetry.U1, {0: 1}))
print(t._repr_html_())
tenet.plot.blocks(t)
"""
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, errors="replace"
    )
    assert "SymmetricTensor" in done.stdout
    assert "`plot` extra" in done.stderr.splitlines()[-1]
