import itertools
import string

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
    tensordot,
)
from tenet.symmetry import U1, Fibonacci, fZ2
from tests.examples import (
    ANYONS,
    FERMIONS,
    GROUPS,
    POOLS,
    SYMMETRIC,
    assert_close,
    dense_matrix,
    legs_over,
    ring,
    square_maps,
    tensors,
)

DOUBLES = [float, complex]


@st.composite
def networks(draw, pools):
    """An equation and tensors: any graph, with loops and open legs."""
    provider = draw(st.sampled_from(list(pools)))
    count = draw(st.sampled_from([3, 2, 4, 1]))
    ends, free = [[] for _ in range(count)], ""
    for letter in string.ascii_letters[
        : draw(st.integers(count + 1, count + 3))
    ]:
        leg = draw(legs_over(provider, largest=2))
        leg = Leg(
            GradedSpace.new(
                provider, dict(leg.space.sectors[:2]) | {provider.unit: 1}
            ),
            *leg[1:],
        )
        legs = [leg, leg.mirrored().on(draw(st.sampled_from([OUT, IN])))]
        if len(free) < 3 and draw(st.integers(0, 2)) == 0:
            legs, free = legs[:1], free + letter
        for leg in legs:
            room = [x for x in ends if len(x) <= min(map(len, ends)) + 1]
            draw(st.sampled_from(room)).append((letter, leg))
    ends = [draw(st.permutations(x)) for x in ends if x]
    terms = ",".join("".join(letter for letter, _ in x) for x in ends)
    operands = [
        SymmetricTensor.random(
            [leg for _, leg in x], seed, draw(st.sampled_from(DOUBLES))
        )
        for seed, x in enumerate(ends)
    ]
    return terms + "->" + "".join(draw(st.permutations(free))), operands


def dense(x):
    return x.to_dense() if isinstance(x, SymmetricTensor) else x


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


@given(tensors(GROUPS, (1, 3), DOUBLES), st.data())
def test_tensordot_matches_numpy(a, data):
    axes = data.draw(st.lists(st.sampled_from(range(a.ndim)), unique=True))
    extra = data.draw(
        st.lists(legs_over(a.provider), min_size=not axes, max_size=2)
    )
    b = SymmetricTensor.random([a.legs[x].mirrored() for x in axes] + extra, 1)
    pairs = [x - a.ndim for x in axes], list(range(len(axes)))
    assert np.allclose(
        dense(tensordot(a, b, pairs)), np.tensordot(dense(a), dense(b), pairs)
    )


@given(square_maps(POOLS, DOUBLES), st.data())
def test_tensor_products_and_partial_traces(a, data):
    leg = data.draw(legs_over(a.provider, [OUT]))
    b = SymmetricTensor.random([leg, leg.mirrored()], 1)
    # Shifted, so that no trace is small by cancellation.
    a, b = (x + 2 * tenet.norm(x) * tenet.identity(x.codomain) for x in (a, b))
    both, n = tenet.tensor_product(a, b), len(a.codomain)
    assert_close(both @ both, tenet.tensor_product(a @ a, b @ b))
    assert np.isclose(tenet.trace(both), tenet.trace(a) * tenet.trace(b))
    assert_close(tenet.trace(both, (n, -1)), tenet.trace(b) * a)
    assert_close(
        tenet.trace(both, (range(n), range(n + 1, 2 * n + 1))),
        tenet.trace(a) * b,
    )
    if a.provider in GROUPS:
        assert np.allclose(
            dense_matrix(both), np.kron(dense_matrix(a), dense_matrix(b))
        )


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


@given(tensors(SYMMETRIC, (1, 3), DOUBLES), st.data())
def test_embedding_and_direct_sums(a, data):
    spaces = [data.draw(legs_over(a.provider)).space for _ in a.legs]
    b = SymmetricTensor.random(
        [Leg(v, *x[1:]) for v, x in zip(spaces, a.legs)], 1
    )
    total = tenet.direct_sum(a, b)
    # Along each dense axis, which entries belong to b?
    owners = [
        np.repeat(
            [False, True] * len(leg.space.sectors),
            [
                a.provider.qdim(c) * x.space.degeneracy(c)
                for c, _ in leg.space.sectors
                for x in pair
            ],
        )
        for leg, *pair in zip(total.legs, a.legs, b.legs)
    ]
    expected = np.zeros(total.shape, complex)
    expected[np.ix_(*(~x for x in owners))] = a.to_dense()
    assert np.allclose(tenet.embed(a, total.legs).to_dense(), expected)
    expected[np.ix_(*owners)] = b.to_dense()
    assert np.allclose(total.to_dense(), expected)


@given(tensors(POOLS, (1, 3), DOUBLES))
def test_vectors_are_isometric(a):
    b = SymmetricTensor.random(a.legs, 1000, complex)
    assert np.isclose(
        np.vdot(tenet.to_vector(a), tenet.to_vector(b)), tenet.inner(a, b)
    )
    assert_close(tenet.from_vector(list(tenet.to_vector(a)), a.legs), a)


@given(tensors(ANYONS, (2, 4), DOUBLES))
def test_a_twist_turns_a_braid_into_a_rotation(t):
    first, *others = ring(t)
    order, levels = [*others, first], np.argsort(ring(t))
    across = tenet.braid(t, (order, ()), levels)
    assert_close(tenet.twist(across, -1), tenet.repartition(t, order, ()))
    assert_close(tenet.twist(tenet.twist(t, 0), 0, turns=-1), t)
