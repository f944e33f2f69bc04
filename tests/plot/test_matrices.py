"""Pictures of the blocks."""

import numpy as np
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.blocks.packing import Packing
from tenet.blocks.storage import Blocks, Diagonal
from tenet.plot.matrices import _pooled
from tenet.symmetry import U1
from tests.examples import matrix_map, tensors
from tests.showing import axes, drawn

PAIRS = st.tuples(st.integers(1, 9), st.integers(1, 9))


@settings(max_examples=15)
@given(tensors(ranks=(2, 3)).filter(lambda t: t.data.size))
def test_blocks_are_the_matrices(t):
    matrices = [abs(m) for m in tenet.to_matrices(t).values()]
    picture = tenet.plot.blocks(t, ax=axes()).images[0].get_array()
    assert picture.count() == t.data.size
    expected = scipy.linalg.block_diag(*matrices)
    assert np.array_equal(picture.filled(0), expected)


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
    moduli = (Diagonal if diagonal else Blocks)(packing, values)
    assert np.allclose(_pooled(moduli, np.array(steps)), expected)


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
