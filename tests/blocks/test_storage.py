"""A stored diagonal behaves as the full tensor, and costs only a diagonal."""

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, Leg, SymmetricTensor, linalg
from tests.diagonals import (
    CHEAP,
    DISTINCT,
    ENTRIES,
    check_both_storages,
    check_cost,
)
from tests.examples import DTYPES, assert_close, bond, diagonal
from tests.operations import PAIRS, SPACES, in_full, stored_diagonal

LEGS = (
    SPACES
    | {f"dual {name}": Leg(v, OUT, True) for name, v in SPACES.items()}
    | {f"pair {name}": pair for name, pair in PAIRS.items()}
)


def as_type(entries, single=False):
    dtype = np.asarray(entries).dtype.char
    return dtype.replace("d", "f").replace("D", "F") if single else dtype


@pytest.mark.parametrize(
    ("kind", "single"),
    [(kind, False) for kind in ENTRIES]
    + [(kind, True) for kind in ("negative", "complex", "zeros", "tiny")],
)
def test_any_entries(kind, single):
    entries = ENTRIES[kind]
    legs = SPACES["SU2" if single else "U1"]
    t = stored_diagonal(legs, entries, as_type(entries, single))
    check_both_storages(t, kind in DISTINCT)


@pytest.mark.parametrize(
    ("legs", "kind"),
    list(zip(LEGS, ["negative", "complex"] * 2 + ["complex", "negative"] * 4)),
)
def test_any_legs(legs, kind):
    entries = ENTRIES[kind]
    t = stored_diagonal(LEGS[legs], entries, as_type(entries))
    check_both_storages(t, distinct=True)


@pytest.mark.parametrize(("symmetry", "dtype"), list(zip(PAIRS, DTYPES)))
def test_an_identity_on_several_legs(symmetry, dtype):
    check_both_storages(tenet.identity(PAIRS[symmetry], dtype), False)


@pytest.mark.parametrize("kind", ["negative", "zeros"])
def test_on_the_reference_path(kind):
    t = stored_diagonal(SPACES["SU2"], ENTRIES[kind], float)
    with tenet.reference():
        check_both_storages(t, kind in DISTINCT)


def test_the_s_of_a_complex_map():
    v = SPACES["fermions"]
    t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], 0, complex)
    t = linalg.polar(t)[0] @ stored_diagonal(v, ENTRIES["unsorted"], float)
    check_both_storages(linalg.svdvals(t), distinct=True)


@pytest.mark.parametrize(
    "store", [lambda t: t, in_full], ids=["short", "full"]
)
def test_solve_minds_only_the_sectors_of_the_right_side(store):
    a = store(linalg.svdvals(diagonal([1, 0], [4, 2])))
    legs = a.legs[0], Leg(bond(q1=1), IN)
    x = linalg.solve(a, tenet.from_matrices(legs, {1: [[2], [4]]}))
    assert_close(x, tenet.from_matrices(legs, {1: [[0.5], [2]]}))
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        linalg.solve(a, SymmetricTensor.zeros(a.legs))


def test_the_phase_of_a_subnormal_entry():
    t = stored_diagonal(bond(q0=2), [1, 2.0**-130 * 1j], np.complex64)
    for x in t, in_full(t):
        assert_close(linalg.qr(x, positive=True)[0], diagonal([1, 1j]))


def test_the_storage_does_not_show():
    t = stored_diagonal(SPACES["U1"], ENTRIES["unsorted"], float)
    assert repr(t) == repr(in_full(t))
    assert t._repr_html_() == in_full(t)._repr_html_()
    assert not t.data.flags.writeable


@pytest.mark.parametrize("name", CHEAP)
def test_a_diagonal_costs_only_its_diagonal(name):
    check_cost(CHEAP[name], "numpy")
