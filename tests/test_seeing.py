"""Reprs in text and HTML, and plots."""

import subprocess
import sys
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

import tenet
from tenet import IN, OUT, FusionTree, GradedSpace, Leg, SymmetricTensor
from tenet.blocks.packing import Packing
from tenet.linalg import select_bond, svd
from tenet.plot.matrices import pooled
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector, Symmetry
from tenet.symmetry.abelian import U1Provider
from tests.examples import matrix_map, square_maps, tensors

MAP = matrix_map({0: np.diag([1.0, -4]), 1: np.diag([2j, 0, 3])})
SCALAR = SymmetricTensor(tenet.Structure(U1, ()), [2.0])
EMPTY = SymmetricTensor.zeros([Leg(GradedSpace.new(U1, {1: 2}), OUT)])
WIDE = GradedSpace.new(U1, {q: 1 + 8 * (q == 777) for q in range(2000)})


class Awkward(U1Provider):
    def describe(self, a):
        return f"<i>&$\\no{a.charge}^$\n"

    def __repr__(self):
        return "<script>"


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


@pytest.mark.parametrize("show", [repr, text_of])
def test_reprs_under_jax(show):
    t, seen = MAP.to_backend("jax"), []
    jax.eval_shape(lambda x: seen.append(show(x)), t)
    assert "traced" in seen[0] and "traced" not in show(t)
    assert "batch of 3" in show(jax.vmap(lambda x: x * t)(np.ones(3)))
    assert "no data" in show(jax.tree.map(lambda _: object(), t))
    assert "float64" in show(svd(t)[1])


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


@settings(max_examples=15)
@given(tensors(ranks=(2, 3)).filter(lambda t: t.data.size))
def test_blocks_are_the_matrices(t):
    matrices = [abs(m) for m in tenet.to_matrices(t).values()]
    picture = tenet.plot.blocks(t, ax=axes()).images[0].get_array()
    assert picture.count() == t.data.size
    expected = scipy.linalg.block_diag(*matrices)
    assert np.array_equal(picture.filled(0), expected)


PAIRS = st.tuples(st.integers(1, 9), st.integers(1, 9))


@given(st.lists(PAIRS, min_size=1, max_size=5), PAIRS, st.booleans())
def test_a_pixel_is_the_maximum_of_its_tile(shapes, steps, diagonal):
    packing = Packing([(m, m) for m, _ in shapes] if diagonal else shapes)
    values = flat = np.random.default_rng(0).random(packing.size)
    if diagonal:
        values, flat = flat[packing.diagonal], 0 * flat
        flat[packing.diagonal] = values
    whole = scipy.linalg.block_diag(*packing.split(flat + 1)) - 1
    (m, n), (p, q) = whole.shape, steps
    expected = [
        [whole[i : i + p, j : j + q].max() for j in range(0, n, q)]
        for i in range(0, m, p)
    ]
    assert np.allclose(pooled(values, packing, np.array(steps)), expected)


def test_seams_part_the_trees():
    v = GradedSpace.new(U1, {0: 2, 1: 3})
    w = GradedSpace.new(U1, {1: 4})
    t = SymmetricTensor.zeros([Leg(v, OUT), Leg(v, OUT), Leg(w, IN)])
    (line,) = drawn(tenet.plot.blocks, t).lines
    assert line.get_xydata()[:-1].tolist() == [[0, 6], [4, 6]]


def test_nan_is_marked():
    t = matrix_map({0: [[1, np.nan], [np.inf, 2]]})
    values, alarm = drawn(tenet.plot.blocks, t).images
    assert values.get_clim() == (0, 2)
    assert alarm.get_array()[..., 3].tolist() == [[0, 1], [1, 0]]


def test_large_plots_stay_small():
    t = tenet.identity(WIDE)
    for plot in tenet.plot.blocks, tenet.plot.spectrum:
        ax = plot(t, ax=axes())
        assert len(ax.get_xticks()) < 40 and len(ax.get_children()) < 20
    huge = tenet.identity(GradedSpace.new(U1, {0: 90_000}))
    picture = tenet.plot.blocks(huge, ax=axes()).images[0].get_array()
    assert np.array_equal(picture, np.eye(200))


@settings(max_examples=15)
@given(square_maps(dtypes=[np.complex128]))
def test_spectrum_matches_numpy(t):
    matrices = tenet.to_matrices(t).values()
    expected = [np.linalg.svd(m, compute_uv=False) for m in matrices]
    for x in svd(t)[1], select_bond(t, cutoff=0.1):
        lines = tenet.plot.spectrum(x, ax=axes()).lines
        points = [a.get_xydata() for a in lines if a.get_label() != "cut"]
        places, heights = np.concatenate(points).T
        for column, values in enumerate(expected):
            assert np.allclose(heights[places.round() == column], values)


def test_spectrum_with_cut_and_zero():
    ax = drawn(tenet.plot.spectrum, select_bond(MAP, max_bond=2))
    shown = {a.get_label(): list(a.get_ydata()) for a in ax.lines}
    assert shown["kept"] == [4, 3] and shown["dropped"] == [1, 2]
    assert 2 < shown["cut"][0] < 3
    assert ax.get_ylim()[0] < shown["dropped (zero)"][0] < 1
    ax = drawn(tenet.plot.spectrum, MAP.to_backend("jax"))
    assert ax.lines[0].get_ydata().tolist() == [4, 1, 3, 2]


@pytest.mark.parametrize("values", [[1e-300, 0], [1e150, 1e-150], [1e300]])
def test_spectrum_of_extreme_values(values):
    ax = drawn(tenet.plot.spectrum, matrix_map({0: np.diag(values)}))
    bottom, top = ax.get_ylim()
    assert all(bottom < x < top for x in values if x)


def test_nothing_to_draw():
    for plot, t, reason in [
        (tenet.plot.blocks, EMPTY, "no blocks"),
        (tenet.plot.spectrum, EMPTY, "no values"),
        (tenet.plot.spectrum, 0 * MAP, "all values are zero"),
    ]:
        assert plot(t, ax=axes()).texts[0].get_text() == reason
    assert drawn(tenet.plot.blocks, SCALAR).images[0].get_array() == 2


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


def test_bad_input():
    blocks, spectrum, tree = (
        getattr(tenet.plot, x) for x in tenet.plot.__all__
    )
    t, half = MAP.to_backend("jax"), SU2Sector(1)
    for error, message, call, *arguments in [
        (TypeError, "SymmetricTensor", blocks, np.eye(2)),
        (TypeError, "traced", jax.jit(blocks), t),
        (ValueError, "batch", blocks, jax.tree.map(lambda x: x[None], t)),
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
