"""SU(N), against characters, group elements and dense arrays."""

import functools
import itertools
import pickle

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import (
    SU2,
    U1,
    SU2Sector,
    SUNProvider,
    SUNSector,
    check_axioms,
    coupling,
    fZ2,
    twist_of,
)
from tests.examples import assert_close, dense_matrix, partitions, ring

SU3, SU4 = SUNProvider(3), SUNProvider(4)
OCTET = SUNSector((1, 1))
BOSONS = {
    SU3: [(1, 1), (0, 0), (1, 0), (0, 1), (2, 0)],
    SU4: [(1, 0, 1), (0, 1, 0), (1, 0, 0), (0, 0, 1)],
    U1 * SU3: [(0, OCTET), (1, OCTET), (1, (1, 0)), (-1, (0, 1))],
}
POOLS = BOSONS | {
    SU3 * fZ2: [(OCTET, 1), (OCTET, 0), ((1, 0), 1), ((0, 1), 1)]
}


@functools.cache
def element(n):
    u, _ = np.linalg.qr(
        np.random.default_rng(n).normal(size=(n, n, 2)) @ [1, 1j]
    )
    return u / np.linalg.det(u) ** (1 / n)


def character(a):
    """Weyl's ratio of determinants, at `element`."""
    x = np.linalg.eigvals(element(len(a.dynkin) + 1))[:, None]
    steps = np.arange(len(x))
    powers = np.cumsum([0, *a.dynkin[::-1]]) + steps
    return np.linalg.det(x**powers) / np.linalg.det(x**steps)


@functools.cache
def represent(a):
    """`element` in an irrep, built up from the fundamental box by box."""
    n = len(a.dynkin) + 1
    if not any(a.dynkin):
        return np.ones((1, 1))
    rest, last = [*a.dynkin], np.flatnonzero(a.dynkin)[-1]
    rest[last] -= 1
    if last:
        rest[last - 1] += 1
    rest, box = SUNSector(rest), SUNSector([1] + [0] * (n - 2))
    x = SUNProvider(n).clebsch_gordan(rest, box, a)[..., 0]
    turned = element(n) @ np.tensordot(represent(rest), x, 1)
    matrix = np.tensordot(x, turned, ((0, 1), (0, 1)))
    assert np.isclose(matrix.trace(), character(a))
    return matrix


@st.composite
def irrep_pairs(draw, colours=(3, 4, 5), largest=64):
    provider = SUNProvider(draw(st.sampled_from(colours)))
    labels = itertools.product(range(4), repeat=provider.n - 1)
    small = [a for a in map(SUNSector, labels) if provider.qdim(a) <= largest]
    return provider, *(draw(st.sampled_from(small[::-1])) for _ in "ab")


@st.composite
def splits(draw, pools=POOLS):
    """A tensor with the adjoint on every leg, and a partition."""
    provider = draw(st.sampled_from(list(pools)))
    adjoint, *others = pools[provider]
    legs = []
    for _ in range(draw(st.sampled_from([4, 3]))):
        table = {adjoint: 1, draw(st.sampled_from(others)): 1}
        table[draw(st.sampled_from(list(table)))] += len(legs) < 2
        space = GradedSpace.new(provider, table)
        side = draw(st.sampled_from([OUT, IN]))
        legs.append(Leg(space, side, draw(st.booleans())))
    dtype = draw(st.sampled_from([float, complex]))
    t = SymmetricTensor.random(legs, draw(st.integers(0, 999)), dtype)
    return t, draw(partitions(t))


def assert_same(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("provider", "labels"),
    [
        (SU3, [(1, 0), (0, 1), (1, 1)]),
        (SU4, [(1, 0, 0), (0, 1, 0), (0, 0, 1)]),
        (SU4, [(1, 0, 1)]),
        (SU3 * fZ2, [(OCTET, 1)]),
    ],
    ids=str,
)
def test_axioms(provider, labels):
    assert len(check_axioms(provider, labels, tolerance=1e-13)) == 5


@given(irrep_pairs())
def test_fusion_multiplies_characters(pair):
    provider, a, b = pair
    outcomes = provider.fuse(a, b)
    assert list(outcomes) == sorted(outcomes)
    total = sum(n * character(c) for c, n in outcomes.items())
    assert np.isclose(total, character(a) * character(b), atol=1e-10)
    assert np.isclose(character(provider.dual(a)), character(a).conj())
    assert twist_of(provider, a) == 1


@settings(max_examples=15)
@given(irrep_pairs((3, 4), largest=15))
def test_coefficients_block_diagonalise_a_group_element(pair):
    provider, a, b = pair
    columns, blocks = [], []
    for c in provider.fuse(a, b):
        for x in np.moveaxis(provider.clebsch_gordan(a, b, c), -1, 0):
            columns.append(x.reshape(-1, provider.qdim(c)))
            blocks.append(represent(c))
    u = np.hstack(columns)
    assert_same(u @ u.T, np.eye(len(u)))
    assert_same(
        np.kron(represent(a), represent(b)) @ u,
        u @ scipy.linalg.block_diag(*blocks),
    )


@given(st.integers(0, 12), st.integers(0, 12), st.integers(0, 12), st.data())
def test_two_colours_are_spin(a, b, c, data):
    def outcome(*options):
        common = set.intersection(*(set(SU2.fuse(*x)) for x in options))
        return data.draw(st.sampled_from(sorted(common)))

    a, b, c = map(SU2Sector, (a, b, c))
    e = outcome((a, b))
    d = outcome((e, c))
    f = outcome((b, c), (a, d))
    for ability, spins in [
        ("clebsch_gordan", (a, b, e)),
        ("r_symbol", (a, b, e)),
        ("f_symbol", (a, b, c, d, e, f)),
    ]:
        labels = [SUNSector([j.two_j]) for j in spins]
        ours = getattr(SUNProvider(2), ability)(*labels)
        assert_same(ours, getattr(SU2, ability)(*spins))


# Saved tensors are written in this gauge: these numbers must never change.
FINGERPRINTS = [
    (((1, 0), (1, 0), (0, 1)), 0.1568803938983),
    (((0, 1), (1, 0), (0, 0)), 0.1016437676441),
    (((1, 1), (1, 1), (1, 1)), 1.1786976392475),
    (((2, 2), (2, 1), (2, 1)), 2.1282471617749),
    (((3, 3), (3, 3), (3, 3)), 10.4601860909014),
    (((1, 0, 1), (1, 0, 1), (1, 0, 1)), 4.2599674377062),
    (((1, 1, 1), (1, 1, 1), (1, 2, 1)), 3.3247357262518),
    (((1, 0, 0, 1), (1, 0, 0, 1), (1, 0, 0, 1)), -0.3074339257465),
]


@pytest.mark.parametrize(("labels", "expected"), FINGERPRINTS, ids=str)
def test_the_gauge_is_pinned(labels, expected):
    provider = SUNProvider(len(labels[0]) + 1)
    table = provider.clebsch_gordan(*map(SUNSector, labels)).ravel()
    probe = np.cos(np.arange(table.size) ** 2 % 1009)
    assert abs(table @ probe - expected) < 1e-11


def test_the_gauge_in_closed_form():
    three = SUNSector((1, 0))
    wedge = SU3.clebsch_gordan(three, three, SU3.dual(three))[..., 0]
    for state, (i, j) in enumerate(itertools.combinations(range(3), 2)):
        assert_same(wedge[[i, j], [j, i], state], [0.5**0.5, -(0.5**0.5)])
    # The top of each octet, on the top of one factor and the two states of
    # weight zero in the other. In the f, d basis the columns are
    # (1, -√3) / √12 and (3, √3) / √60, as positive ladder operators phase
    # those states. Ours are their rotation to a lower triangular matrix.
    physical = np.array([[1, 3], [-(3**0.5), 3**0.5]]) / np.sqrt([12, 60])
    corner = SU3.clebsch_gordan(OCTET, OCTET, OCTET)[0, [3, 5], 0]
    assert_same(corner, np.linalg.cholesky(physical @ physical.T))


def test_the_gauge_does_not_depend_on_the_solver(monkeypatch):
    labels = (3, 3), (2, 2), (3, 3)
    expected = coupling.tops_of(*labels).values

    def any_basis(operator, guess):
        turn, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(3, 3)))
        return scipy.linalg.null_space(operator.toarray()) @ turn

    monkeypatch.setattr(coupling, "null_space", any_basis)
    assert expected.shape[1] == 3
    assert_same(coupling.tops_of.__wrapped__(*labels).values, expected)


@settings(max_examples=15)
@given(splits({SU3: BOSONS[SU3], SU4: BOSONS[SU4]}))
def test_dense_arrays_are_invariant(split):
    t, _ = split
    turned = dense = t.to_dense()
    for leg in t.legs:
        g = scipy.linalg.block_diag(
            *[represent(c) for c, m in leg.space.sectors for _ in range(m)]
        )
        turned = np.tensordot(turned, g if leg.leaves else g.conj(), (0, 1))
    assert dense.any()
    assert_same(turned, dense)


@settings(max_examples=20)
@given(splits(BOSONS))
def test_tensors_behave_as_their_dense_arrays(split):
    t, (left, right) = split
    dense, blocks = t.to_dense(), tenet.to_blocks(t)
    assert any(f.vertices or g.vertices for f, g in blocks)
    assert tenet.from_blocks(t.legs, blocks) == t
    assert_close(tenet.from_dense(dense, t.legs), t)
    moved = tenet.repartition(t, left, right)
    assert_same(moved.to_dense(), dense.transpose(left + right))


@settings(max_examples=20)
@given(splits(BOSONS), st.integers(0, 3), st.integers(0, 4))
def test_planar_moves_are_transpositions(split, shift, cut):
    t, _ = split
    order = np.roll(ring(t), shift).tolist()
    left, right = order[:cut], order[cut:][::-1]
    turned = tenet.repartition(t, left, right, planar=True)
    assert_same(turned.to_dense(), t.to_dense().transpose(left + right))
    assert_close(turned, tenet.repartition(t, left, right))


@settings(max_examples=15)
@given(splits(BOSONS))
def test_svd_gives_the_dense_spectrum(split):
    t, axes = split
    u, s, vh = tenet.linalg.svd(t, axes)
    assert_close(u @ s @ vh, tenet.repartition(t, *axes))
    ours = np.sort(
        [
            value
            for c, block in tenet.to_matrices(s).items()
            for value in block.diagonal().repeat(t.provider.qdim(c))
        ]
    )[::-1]
    theirs = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
    assert_same(np.pad(ours, (0, len(theirs) - len(ours))), theirs)


@settings(max_examples=10)
@given(splits({SU3 * fZ2: POOLS[SU3 * fZ2]}))
def test_coloured_fermions_gain_a_sign_for_each_crossing(split):
    t, (left, right) = split
    odd = np.ix_(
        *[
            [
                c.components[1].parity
                for c, m in leg.space.sectors
                for _ in range(m * t.provider.qdim(c))
            ]
            for leg in t.legs
        ]
    )
    expected, new = t.to_dense(), left + right[::-1]
    for x, y in itertools.combinations(ring(t), 2):
        if new.index(x) > new.index(y):
            expected = expected * (1 - 2 * odd[x] * odd[y])
    moved = tenet.repartition(t, left, right)
    assert_same(moved.to_dense(), expected.transpose(left + right))


def test_multiplicities_in_both_factors_of_a_product():
    space = GradedSpace.new(SU3 * SU3, {(OCTET, OCTET): 1})
    legs = [Leg(space, OUT), Leg(space, IN, True), Leg(space, IN)]
    t = SymmetricTensor.random(legs, 0)
    assert t.data.size == 4
    moved = tenet.repartition(t, (2, 0), (1,))
    assert_same(moved.to_dense(), t.to_dense().transpose(2, 0, 1))


def test_five_octets_with_an_inner_multiplicity():
    space = GradedSpace.new(SU3, {OCTET: 1})
    legs = [Leg(space, OUT, dual) for dual in (False, True, False, True)]
    t = SymmetricTensor.random([*legs, Leg(space, IN)], 0)
    assert t.data.size == 32  # the invariants of five octets
    moved = tenet.repartition(t, (3, 1), (2, 4, 0))
    assert_same(moved.to_dense(), t.to_dense().transpose(3, 1, 2, 4, 0))


def test_labels_as_people_write_them():
    assert SU3.coerce([1, 1]) == SU3.coerce(np.array([1, 1])) == OCTET
    assert pickle.loads(pickle.dumps(SU3)) == SUNProvider(np.int64(3)) != SU4
    assert SU4.describe(SU4.coerce((0, 2, 0))) == "20[0,2,0]"


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: SUNProvider(1), ValueError, "at least 2"),
        (lambda: SUNProvider(3.0), TypeError, "integer"),
        (lambda: SUNProvider(10**9), ValueError, "MAX_SUN"),
        (lambda: SU3.coerce(8), TypeError, "Dynkin labels"),
        (lambda: SU3.coerce((1, -1)), ValueError, "at least 0"),
        (lambda: SU3.coerce((2, 1, 0)), ValueError, "has 2 Dynkin labels"),
        (lambda: SU3.coerce((200, 200)), ValueError, "MAX_IRREP_DIM"),
        (lambda: SU3.coerce((10**400, 0)), ValueError, "MAX_IRREP_DIM"),
        (
            lambda: SU3.fuse(*[SUNSector((20, 20))] * 2),
            ValueError,
            "MAX_IRREP_DIM",
        ),
        (
            lambda: SU3.r_symbol(
                *map(SUNSector, [(30, 30), (1, 0), (31, 30)])
            ),
            ValueError,
            "MAX_PATTERNS",
        ),
        (
            lambda: SUNProvider(2).r_symbol(*[SUNSector([400])] * 3),
            ValueError,
            "double precision",
        ),
        (
            lambda: SU3.clebsch_gordan(OCTET, OCTET, SUNSector((1, 0))),
            ValueError,
            "does not occur",
        ),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
