"""Fusing a bond at both ends changes no contraction, or says that it must."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    einsum,
    fuse,
    tensordot,
)
from tenet.symmetry import SUNProvider, SUNSector, fZ2
from tests.examples import (
    ANYONS,
    DOUBLES,
    FERMIONS,
    GROUPS,
    POOLS,
    assert_close,
    legs_over,
    tensors,
)

MODE = GradedSpace.new(fZ2, {0: 2, 1: 1})
EVEN, ODD = (GradedSpace.new(fZ2, {parity: 2}) for parity in (0, 1))


def ends_of(bond, free):
    """Tensors on (free, *bond) and on (*mirrored bond, free)."""
    others = [leg.mirrored() for leg in bond]
    return (
        SymmetricTensor.random([Leg(free, OUT), *bond], 0, complex),
        SymmetricTensor.random([*others, Leg(free, IN)], 1, complex),
    )


def both_ways(a, b):
    """All inner axes contracted as a network, and as two maps."""
    mine, theirs = range(1, a.ndim), range(b.ndim - 1)
    left, right = (
        tenet.repartition(a, 0, mine),
        tenet.repartition(b, theirs, -1),
    )
    return tenet.tensordot(a, b, (mine, theirs)), left @ right


def fused_ends(a, b, order, **options):
    """Both ends fused in `order`, having checked that `split` undoes it."""
    ends = []
    for t, first in (a, 1), (b, 0):
        axes = [first + i for i in order]
        ends.append(fuse(t, axes, **options))
        legs = [t.legs[axis] for axis in axes]
        back = tenet.split(ends[-1], first, legs, **options)
        expected = t.transpose([0, *axes] if first else [*axes, -1])
        assert back.legs == expected.legs
        assert_close(back, expected)
    return ends


def check_bond(a, b, order):
    """Check every way to fuse, and tell whether `preserve` was needed."""
    network, product = both_ways(a, b)
    kept, _ = both_ways(*fused_ends(a, b, order, preserve="einsum"))
    assert_close(kept, network)
    _, kept = both_ways(*fused_ends(a, b, order, preserve="@"))
    assert_close(kept, product)
    try:
        ends = fused_ends(a, b, order)
    except ValueError as error:
        assert 'preserve="einsum"' in str(error)
        return True
    for found, expected in zip(both_ways(*ends), (network, product)):
        assert_close(found, expected)
    return False


def test_every_pair_of_fermionic_legs():
    kinds = itertools.product((MODE, EVEN, ODD), (OUT, IN), (False, True))
    for bond in itertools.product([Leg(*kind) for kind in kinds], repeat=2):
        arrows = {leg.leaves for leg in bond if leg.space != EVEN}
        refused = check_bond(*ends_of(bond, MODE), (0, 1))
        assert refused == (len(arrows) == 2), bond


def test_two_odd_legs_together_are_even():
    bond = Leg(MODE, IN), Leg(ODD, IN, True), Leg(ODD, IN, True)
    assert not check_bond(*ends_of(bond, MODE), (0, 1, 2))


@pytest.mark.parametrize("pools", [FERMIONS, GROUPS], ids=["odd", "even"])
@given(st.data())
def test_any_legs_in_any_order(pools, data):
    provider = data.draw(st.sampled_from(list(pools)))
    bond = data.draw(st.lists(legs_over(provider), min_size=1, max_size=3))
    free = GradedSpace.new(provider, dict.fromkeys(POOLS[provider], 1))
    order = data.draw(st.permutations(range(len(bond))))
    if check_bond(*ends_of(bond, free), order):
        assert pools is FERMIONS and len({leg.leaves for leg in bond}) == 2


@given(st.sampled_from(list(ANYONS)), st.data())
def test_anyons_need_no_choice(provider, data):
    bond = data.draw(
        st.lists(legs_over(provider, [IN]), min_size=1, max_size=3)
    )
    free = GradedSpace.new(provider, dict.fromkeys(POOLS[provider], 1))
    assert not check_bond(*ends_of(bond, free), range(len(bond)))


def test_the_signs_are_those_of_the_dense_arrays():
    a, b = ends_of([Leg(MODE, IN), Leg(MODE, IN, True)], MODE)
    for preserve, signs in ("einsum", [1, 1, -1]), ("@", [1, 1, 1]):
        ends = fused_ends(a, b, (0, 1), preserve=preserve)
        expected = np.einsum("axy,y,xyb", a.to_dense(), signs, b.to_dense())
        assert np.allclose(einsum("ax,xb", *ends).to_dense(), expected)


@pytest.mark.parametrize("dual", [False, True])
def test_fermionic_ends_may_be_on_the_same_side(dual):
    a, b = ends_of([Leg(MODE, IN, dual)] * 2, MODE)
    bent = tenet.repartition(b, (), (0, 1, 2))
    found = einsum("ax,xb", fuse(a, (1, 2)), fuse(bent, (0, 1)))
    assert_close(found, einsum("axy,xyb", a, b))


def test_bosons_fuse_to_a_plain_leg_without_any_symbol():
    huge = GradedSpace.new(SUNProvider(3), {SUNSector((20, 20)): 1})
    assert not fuse(tenet.identity(Leg(huge, OUT, True)), [0]).legs[0].dual


def test_a_wrong_or_missing_preserve_is_named():
    t, _ = ends_of([Leg(MODE, IN, True)] * 2, MODE)
    with pytest.raises(ValueError, match="preserve must be one of"):
        fuse(t, (1, 2), preserve="both")
    with pytest.raises(ValueError, match="`preserve` that `fuse` was given"):
        tenet.split(fuse(t, (1, 2), preserve="@"), 1, t.domain)


@given(st.sampled_from(list(FERMIONS)), st.data())
def test_einsum_is_the_product_with_dual_legs_twisted(provider, data):
    bond = data.draw(
        st.lists(legs_over(provider, [IN]), min_size=1, max_size=3)
    )
    free = GradedSpace.new(provider, dict.fromkeys(POOLS[provider], 1))
    a, b = ends_of(bond, free)
    duals = [axis for axis, leg in enumerate(bond) if leg.dual]
    assert_close(tenet.tensordot(a, b, len(bond)), a @ tenet.twist(b, duals))


@given(tensors(POOLS, (2, 4), DOUBLES), st.data())
def test_fusing_and_splitting(t, data):
    t = tenet.repartition(t, t.structure.out_axes, t.structure.in_axes)
    side = max(t.structure.out_axes, t.structure.in_axes, key=len)
    pool = range(t.ndim) if t.provider.symmetric else side
    start = data.draw(st.sampled_from(range(len(pool))))
    axes = list(pool[start : start + data.draw(st.integers(1, 3))])
    preserve = data.draw(st.sampled_from(["einsum", "@"]))
    fused = tenet.fuse(t, axes, preserve=preserve)
    assert np.isclose(
        fused.shape[axes[0]], np.prod([t.shape[x] for x in axes])
    )
    assert np.isclose(tenet.norm(fused), tenet.norm(t))
    back = tenet.split(
        fused, axes[0], [t.legs[x] for x in axes], preserve=preserve
    )
    assert back.legs == t.legs
    assert_close(back, t)


@given(tensors(GROUPS, (3, 3), DOUBLES))
def test_contracting_fused_legs_is_contracting_both(t):
    a, b = tenet.fuse(t, (2, 0)), tenet.fuse(adjoint(t), (2, 0))
    assert_close(
        tensordot(a, b, (0, 0)), tensordot(t, adjoint(t), ((0, 2), (0, 2)))
    )


@given(tensors(GROUPS, (1, 3)), st.integers(0, 1), st.sampled_from([OUT, IN]))
def test_trivial_legs(t, axis, side):
    longer = tenet.insert_leg(t, axis, side)
    assert np.array_equal(
        longer.to_dense(), np.expand_dims(t.to_dense(), axis)
    )
    assert tenet.remove_leg(longer, axis) == t
