"""The methods of `as_map()`."""

from tenet import linalg
from tests.examples import matrix_map


def test_methods_of_a_map():
    t = matrix_map({0: [[2, 1], [1, 3]], 1: [[4]]})
    view = t.as_map()
    for name in "svd", "qr", "lq", "polar", "eigh", "eig", "eigvals", "expm":
        assert getattr(view, name)() == getattr(linalg, name)(t)
    assert view.polar("right") == linalg.polar(t, side="right")
    assert view.select_bond(max_bond=1) == linalg.select_bond(t, max_bond=1)
