"""Plots of spectra."""

import numpy as np
import pytest
from hypothesis import given, settings

import tenet
from tenet.linalg import select_bond, svd
from tests.examples import matrix_map, square_maps
from tests.showing import MAP, axes, drawn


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


def test_spectrum_of_a_diagonal_map(on):
    ax = drawn(tenet.plot.spectrum, on(MAP))
    assert ax.lines[0].get_ydata().tolist() == [4, 1, 3, 2]


@pytest.mark.parametrize("values", [[1e-300, 0], [1e150, 1e-150], [1e300]])
def test_spectrum_of_extreme_values(values):
    ax = drawn(tenet.plot.spectrum, matrix_map({0: np.diag(values)}))
    bottom, top = ax.get_ylim()
    assert all(bottom < x < top for x in values if x)
