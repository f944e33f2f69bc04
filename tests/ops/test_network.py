"""Networks by einsum."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import (
    IN,
    OUT,
    CapabilityError,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    einsum,
    norm,
    tensordot,
)
from tenet.symmetry import U1, Fibonacci, fZ2
from tests.examples import (
    ANYONS,
    DOUBLES,
    FERMIONS,
    GROUPS,
    assert_close,
    dense,
    networks,
    square_maps,
)


def test_a_full_contraction_needs_no_more_trees_than_its_tensors():
    space = GradedSpace.new(U1, dict.fromkeys(range(13), 1))
    t = SymmetricTensor.random([Leg(space, OUT)] * 3 + [Leg(space, IN)] * 3, 0)
    assert np.isclose(
        tenet.einsum("abcdef,abcdef", adjoint(t), t), norm(t) ** 2
    )


@given(networks(GROUPS))
def test_networks_match_numpy(network):
    equation, operands = network
    ours = einsum(equation, *operands)
    expected = np.einsum(equation, *map(dense, operands), optimize="greedy")
    assert np.allclose(dense(ours), expected, 1e-11, 1e-11)
    inputs, output = equation.split("->")
    legs = dict(
        zip(inputs.replace(",", ""), (x for t in operands for x in t.legs))
    )
    assert getattr(ours, "legs", ()) == tuple(legs[x] for x in output)


@given(networks(FERMIONS), st.data())
def test_fermions_do_not_mind_the_order_or_the_sides(network, data):
    equation, operands = network
    inputs, output = equation.split("->")
    shuffled = data.draw(
        st.permutations(list(zip(inputs.split(","), operands)))
    )
    terms, moved = [], []
    for term, t in shuffled:
        order, cut = (
            data.draw(st.permutations(range(t.ndim))),
            data.draw(st.integers(0, t.ndim)),
        )
        terms.append("".join(term[axis] for axis in order))
        moved.append(tenet.repartition(t, order[:cut], order[cut:]))
    path = [(0, 1)] * (len(moved) - 1)
    first = einsum(equation, *operands)
    second = einsum(",".join(terms) + "->" + output, *moved, optimize=path)
    if output:
        first, second = (
            tenet.repartition(x, range(len(output)), ())
            for x in (first, second)
        )
    assert np.allclose(dense(first), dense(second), 1e-11, 1e-11)


@given(square_maps(ANYONS, DOUBLES))
def test_planar_networks_of_anyons(a):
    n = len(a.codomain)
    x, y, z = "ab"[:n], "cd"[:n], "ef"[:n]
    assert np.isclose(
        einsum(f"{x}{y},{y}{z},{z}{x}", a, a, a), tenet.trace(a @ a @ a)
    )
    assert_close(tensordot(a, a, n), a @ a)
    assert np.isclose(einsum(x + x, a), tenet.trace(a))


def test_a_crossing_of_anyons_is_refused():
    one = tenet.identity([GradedSpace.new(Fibonacci, {1: 1})] * 2)
    with pytest.raises(CapabilityError, match="braid"):
        einsum("abcd,dcef->abef", one, one)


def test_a_mismatch_names_both_axes_and_spaces():
    a, b = (tenet.identity(GradedSpace.new(U1, {0: m})) for m in (2, 3))
    pattern = r"axis 1.*\{0: 2\}.*axis 0.*\{0: 3\}"
    with pytest.raises(ValueError, match=pattern):
        tensordot(a, b, 1)
    with pytest.raises(ValueError, match=pattern):
        einsum("ab,bc", a, b)


def test_free_fermions_on_a_ring():
    """Many-body levels from tensors are sums of one-body levels."""
    site = GradedSpace.new(fZ2 * U1, {(0, 0): 1, (1, 1): 1})
    create = tenet.charged_operator(
        [[0, 0], [1, 0]], [Leg(site, OUT), Leg(site, IN)]
    )
    hopping, one = (
        np.random.default_rng(0).normal(size=(4, 4)),
        tenet.identity(site),
    )
    hopping = np.triu(hopping, 1)
    h = 0 * tenet.identity([site] * 4)
    for i, j in itertools.combinations(range(4), 2):
        terms, operands = ["ae", "bf", "cg", "dh"], [one] * 4
        terms[i], operands[i] = "q" + terms[i], create
        terms[j], operands[j] = "q" + terms[j][::-1], adjoint(create)
        h = h + hopping[i, j] * einsum(",".join(terms), *operands)
    levels = np.linalg.eigvalsh(hopping + hopping.T)
    expected = np.sort(
        np.array([*itertools.product((0, 1), repeat=4)]) @ levels
    )
    found = tenet.linalg.eigvalsh(h + tenet.dagger(h)).to_dense().diagonal()
    assert np.allclose(np.sort(found), expected)
