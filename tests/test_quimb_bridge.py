"""Conversion to and from quimb."""

import os
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, CapabilityError, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import SU2, U1, SU2Sector, ZNProvider, fZ2
from tests.examples import (
    ANYONS,
    GROUPS,
    SYMMETRIC,
    assert_close,
    matrix_map,
    rounding,
    tensors,
)

os.environ["NUMBA_DISABLE_JIT"] = "1"  # quimb would spend 20 s compiling
import quimb.tensor as qtn

MAP = matrix_map({0: [[1.0, 2], [3, 4]], 1: [[5.0]]})


def test_entries_names_and_tags():
    tensor = tenet.to_quimb(MAP, ["x", "y"], tags="M")
    assert tensor.data.tolist() == [[1, 2, 0], [3, 4, 0], [0, 0, 5]]
    assert (tensor.inds, list(tensor.tags)) == (("x", "y"), ["M"])
    assert tensor.left_inds is None


@given(tensors(SYMMETRIC), st.data())
def test_round_trip_in_any_order(t, data):
    names = "abcd"[: t.ndim]
    flag = {"ignore_signs": t.provider not in GROUPS}
    tensor = tenet.to_quimb(t, names, **flag)
    assert_close(tenet.from_quimb(tensor, t.legs, **flag), t)
    tensor = tensor.transpose(*data.draw(st.permutations(names)))
    back = tenet.from_quimb(tensor, dict(zip(names, t.legs)), **flag)
    assert (back.legs, back.dtype) == (t.legs, t.dtype)
    assert_close(back, t)


@given(tensors(GROUPS))
def test_quimb_finds_the_same_norm(t):
    tensor = tenet.to_quimb(t, "abcd"[: t.ndim])
    assert np.isclose(tensor.H @ tensor, tenet.norm(t) ** 2, rounding(t), 0)


def test_neither_side_shares_memory():
    t = matrix_map({0: [[1.0, 2], [3, 4]]})
    tensor = tenet.to_quimb(t, "ab")
    back = tenet.from_quimb(tensor, t.legs)
    tensor.data[...] = 0
    assert t.data.tolist() == back.data.tolist() == [1, 2, 3, 4]


class Clock(ZNProvider):
    """Charges with a dense form, whose crossings are not plain swaps."""

    symmetric = abelian = False


@pytest.mark.parametrize(
    "provider, sector",
    [
        (fZ2, 1),
        (U1 * fZ2, (2, 1)),
        (fZ2 * SU2, (1, SU2Sector(1))),
        (Clock(3), 1),
    ],
)
def test_lost_signs_are_refused(provider, sector):
    t = tenet.identity(GradedSpace.new(provider, {sector: 2}))
    with pytest.raises(CapabilityError, match="ignore_signs=True"):
        tenet.to_quimb(t, "ab")
    with pytest.raises(CapabilityError, match="ignore_signs=True"):
        tenet.from_quimb(qtn.Tensor(np.eye(t.shape[0]), "ab"), t.legs)


def test_even_sectors_have_no_signs_to_lose():
    t = tenet.identity(GradedSpace.new(fZ2 * fZ2, {(0, 0): 1, (1, 1): 1}))
    assert np.array_equal(tenet.to_quimb(t, "ab").data, np.eye(2))


@pytest.mark.parametrize("provider", ANYONS)
def test_anyons_are_refused(provider):
    t = tenet.identity(GradedSpace.new(provider, {ANYONS[provider][1]: 1}))
    with pytest.raises(CapabilityError, match="no dense form"):
        tenet.to_quimb(t, "ab", ignore_signs=True)
    with pytest.raises(CapabilityError, match="no dense form"):
        tenet.from_quimb(qtn.Tensor(np.eye(1), "ab"), t.legs)


def test_no_legs_and_no_blocks():
    scalar = SymmetricTensor(tenet.Structure(U1, ()), [2.0])
    tensor = tenet.to_quimb(scalar, ())
    assert tensor.item() == 2
    assert tenet.from_quimb(tensor, scalar.structure) == scalar
    legs = [Leg(GradedSpace.new(U1, {q: 2}), OUT) for q in (0, 1)]
    tensor = tenet.to_quimb(SymmetricTensor.zeros(legs), "ab")
    assert tensor.data.tolist() == [[0, 0], [0, 0]]


def test_bad_input():
    good, (out, _) = tenet.to_quimb(MAP, "ab"), MAP.legs
    small = Leg(GradedSpace.new(U1, {0: 1}), IN)
    noisy = good + qtn.Tensor(np.full((3, 3), 1e-6), "ab")
    for error, message, call, *arguments in [
        (TypeError, "SymmetricTensor", tenet.to_quimb, np.eye(2), "ab"),
        (ValueError, "2 index names", tenet.to_quimb, MAP, "abc"),
        (ValueError, "repeated", tenet.to_quimb, MAP, "aa"),
        (TypeError, "sequence", tenet.to_quimb, MAP, {"a", "b"}),
        (TypeError, "network", tenet.from_quimb, good & good, MAP.legs),
        (ValueError, "given for", tenet.from_quimb, good, {"a": out}),
        (ValueError, "sizes", tenet.from_quimb, good, [out, small]),
        (ValueError, "not symmetric", tenet.from_quimb, noisy, MAP.legs),
    ]:
        with pytest.raises(error, match=message):
            call(*arguments)
    assert_close(tenet.from_quimb(noisy, MAP.legs, rtol=1e-5), MAP, 1e-5)


def test_missing_quimb(monkeypatch):
    monkeypatch.setitem(sys.modules, "quimb.tensor", None)
    with pytest.raises(ImportError, match="pip install quimb"):
        tenet.to_quimb(MAP, "ab")


def kept_by_both(values, **request):
    """The singular values that tenet keeps, and those that quimb does."""
    t = matrix_map({0: np.diag(values)})
    theirs = qtn.Tensor(np.diag(values), "ab").split(
        ["a"], absorb=None, get="arrays", **request
    )
    ours = tenet.linalg.svd_truncated(t, **request)[1]
    return ours.to_dense().diagonal(), theirs[1]


def test_the_default_cutoff_modes_differ_as_the_phrase_book_says():
    values = 1e4 * np.array([1, 1e-3, 1e-7, 1e-9, 1e-11])
    ours, theirs = kept_by_both(values, cutoff=1e-10)
    assert (len(ours), len(theirs)) == (2, 4)
    ours, _ = kept_by_both(values, cutoff=1e-10, cutoff_mode="rel")
    assert np.array_equal(ours, theirs)
    untold = qtn.Tensor(np.diag(values), "ab").split(["a"], get="arrays")
    assert untold[0].shape == (5, 4)


@pytest.mark.parametrize(
    "mode", ["abs", "rel", "sum2", "rsum2", "sum1", "rsum1"]
)
def test_renorm_differs_as_the_phrase_book_says(mode):
    values, norm = np.array([1, 0.5, 0.25]), np.linalg.norm
    ours, theirs = kept_by_both(
        values, max_bond=2, cutoff_mode=mode, renorm=True
    )
    order = 1 if mode.endswith("sum1") else 2
    assert np.isclose(norm(ours), norm(values))
    assert np.isclose(norm(theirs, order), norm(values, order))
