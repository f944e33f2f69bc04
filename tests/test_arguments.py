"""Each slip either works or names its cause."""

import itertools

import numpy as np
import pytest

import tenet
from tenet import (
    IN,
    OUT,
    CapabilityError,
    GradedSpace,
    Leg,
    SymmetricTensor,
    linalg,
)
from tenet.symmetry import (
    SU2,
    U1,
    Z2,
    Fibonacci,
    SU2Sector,
    U1Sector,
    ZNProvider,
)
from tests.examples import TRACEABLE, assert_close, matrix_map

V, W = GradedSpace.new(U1, {0: 2, 1: 1}), GradedSpace.new(U1, {0: 3})
SQUARE = SymmetricTensor.random([Leg(V, OUT), Leg(V, IN)], 0)
THREE = SymmetricTensor.random([Leg(V, OUT), Leg(V, OUT), Leg(V, IN)], 0)
PARITY = tenet.identity(GradedSpace.new(Z2, {0: 2, 1: 1}))
ANYONS = tenet.identity([GradedSpace.new(Fibonacci, {1: 1})] * 2)
HUGE = GradedSpace.new(U1, {0: 10**6})
MANY = GradedSpace.new(SU2, {SU2Sector(j): 1 for j in range(300)})

REFUSALS = [
    (lambda: GradedSpace.new(SU2, {1: 2}), TypeError, "j or 2j"),
    (lambda: GradedSpace.new(U1, {0.5: 2}), TypeError, "integer"),
    (lambda: GradedSpace.new(U1, {0: -1}), ValueError, "degeneracy"),
    (lambda: GradedSpace.new(U1, {0: 1.5}), TypeError, "degeneracy"),
    (lambda: GradedSpace.new(U1, {0: True}), TypeError, "degeneracy"),
    (lambda: GradedSpace.new(U1, {0: 1, U1Sector(0): 1}), ValueError, "twice"),
    (lambda: GradedSpace.new(U1, [1, 2]), TypeError, "sector: degeneracy"),
    (lambda: GradedSpace.new(Z2, {2: 1}), ValueError, "0 or 1"),
    (lambda: GradedSpace.new(Z2, {U1Sector(0): 1}), ValueError, "0 or 1"),
    (lambda: GradedSpace.new(U1 * U1, {0: 1}), TypeError, "tuple of 2"),
    (lambda: GradedSpace.new("U1", {0: 1}), TypeError, "symmetry"),
    (lambda: GradedSpace(U1, {0: 1}), TypeError, "GradedSpace.new"),
    (lambda: ZNProvider(0), ValueError, "at least 1"),
    (lambda: Leg(V, "out"), TypeError, "OUT"),
    (lambda: Leg(3, OUT), TypeError, "GradedSpace"),
    (lambda: SymmetricTensor.zeros([V, V]), TypeError, "Leg"),
    (lambda: SymmetricTensor.zeros(Leg(V, OUT)), TypeError, "sequence"),
    (
        lambda: SymmetricTensor.zeros(SQUARE.legs + PARITY.legs),
        ValueError,
        "symmetry",
    ),
    (lambda: SymmetricTensor.zeros(SQUARE.legs, str), TypeError, "float32"),
    (
        lambda: tenet.from_dense(np.eye(2), SQUARE.legs),
        ValueError,
        r"shape \(3, 3\)",
    ),
    (
        lambda: tenet.from_matrices(SQUARE.legs, {7: [[1]]}),
        ValueError,
        "no coupled sector",
    ),
    (lambda: tenet.from_matrices(SQUARE.legs, [[[1]]]), TypeError, "dict"),
    (
        lambda: tenet.from_blocks(THREE.legs, {(1, 1, 1): [[[1]]]}),
        ValueError,
        "no block",
    ),
    (lambda: (1e100 * SQUARE).astype(np.float32), ValueError, "too large"),
    (lambda: (1e-100 * SQUARE).astype(np.float32), ValueError, "too small"),
    (lambda: SQUARE.to_backend("torch"), ValueError, "'numpy', 'jax'"),
    (lambda: SQUARE + THREE, ValueError, "different legs"),
    (lambda: SQUARE + PARITY, ValueError, "different legs"),
    (lambda: SQUARE + 1, TypeError, "SymmetricTensor"),
    (lambda: SQUARE * SQUARE, TypeError, "@"),
    (lambda: SQUARE * np.ones(5), TypeError, "scalar"),
    (lambda: SQUARE / 0, ZeroDivisionError, "zero"),
    (lambda: SQUARE @ THREE, ValueError, "domain"),
    (lambda: SQUARE @ PARITY, ValueError, "domain"),
    (lambda: tenet.tensor_product(SQUARE, PARITY), ValueError, "symmetry"),
    (lambda: np.asarray(SQUARE), TypeError, "to_dense"),
    (lambda: ANYONS.to_dense(), CapabilityError, "no dense form"),
    (lambda: linalg.svd(np.eye(2)), TypeError, "from_dense"),
    (lambda: linalg.svd(THREE, (0, 1, 2)), ValueError, r"\(left, right\)"),
    (lambda: linalg.svd(THREE, ((0,), (1,))), ValueError, r"\[2\] is missing"),
    (lambda: linalg.svd(THREE, ((0, 1), (1, 2))), ValueError, "repeated"),
    (lambda: linalg.svd(THREE, ((0, 1), (3,))), ValueError, "out of range"),
    (lambda: linalg.svd(THREE, ((0, True), (2,))), TypeError, "axis"),
    (lambda: linalg.svd(ANYONS, ((0, 3), (1, 2))), CapabilityError, "braid"),
    (lambda: linalg.svd(SQUARE, bond=2), TypeError, "GradedSpace"),
    (lambda: linalg.svd(SQUARE, bond=W), ValueError, "3 in sector.*only 2"),
    (
        lambda: linalg.eigh(
            SQUARE, bond=GradedSpace.new(U1, {5: 1}), check=False
        ),
        ValueError,
        "only 0",
    ),
    (
        lambda: linalg.svd(SQUARE, bond=PARITY.legs[0].space),
        ValueError,
        "symmetry",
    ),
    (lambda: linalg.svd(SQUARE, method="randomized"), ValueError, "bond"),
    (lambda: linalg.qr(SQUARE, method="givens"), ValueError, "lapack"),
    (lambda: linalg.qr(1j * SQUARE, method="tiny_mgs"), TypeError, "complex"),
    (lambda: linalg.polar(SQUARE, side="up"), ValueError, "'left', 'right'"),
    (lambda: linalg.left_null(SQUARE), ValueError, r"\(2, 2\).*right_null"),
    (lambda: linalg.right_null(SQUARE), ValueError, r"\(2, 2\).*left_null"),
    (lambda: linalg.expm(SQUARE, alpha=np.nan), ValueError, "alpha"),
    (lambda: linalg.expm(SQUARE, alpha=[1, 2]), TypeError, "scalar"),
    (lambda: linalg.inv(THREE), ValueError, "pinv"),
    (lambda: linalg.solve(SQUARE, THREE), ValueError, "codomains"),
    (lambda: linalg.pinv(SQUARE, rtol=-1), ValueError, "rtol"),
    (lambda: linalg.matrix_power(SQUARE, 1j), TypeError, "real"),
    (lambda: tenet.braid(THREE, (1, 0, 2), (0, 1)), ValueError, "3 levels"),
    (
        lambda: tenet.repartition(THREE, (1, 0), (2,), planar=True),
        ValueError,
        "planar",
    ),
    (
        lambda: tenet.tensordot(SQUARE, SQUARE, ((0, 1), (1,))),
        ValueError,
        "pair",
    ),
    (lambda: tenet.tensordot(SQUARE, SQUARE, (0, 0)), ValueError, "arrow"),
    (lambda: tenet.einsum("ab->a", SQUARE), ValueError, "breaks the symmetry"),
    (lambda: tenet.einsum("a...", SQUARE), ValueError, "one letter"),
    (lambda: tenet.einsum("abc", SQUARE), ValueError, r"\[2\] legs"),
    (
        lambda: tenet.einsum("ab,bc,cd", *[SQUARE] * 3, optimize="best"),
        ValueError,
        "optimize",
    ),
    (
        lambda: tenet.embed(SQUARE, [Leg(W, OUT), Leg(W, IN)]),
        ValueError,
        "does not fit",
    ),
    (lambda: tenet.split(THREE, 0, THREE.codomain), ValueError, "do not fuse"),
    (lambda: tenet.remove_leg(THREE, 0), ValueError, "not trivial"),
    (lambda: tenet.isometry(V, W), ValueError, "no isometry"),
    (lambda: tenet.from_vector([1, 2], SQUARE), ValueError, "5 entries"),
    # Each of these would need terabytes.
    (
        lambda: SymmetricTensor.zeros([Leg(HUGE, OUT), Leg(HUGE, IN)]),
        ValueError,
        "MAX_ENTRIES",
    ),
    (
        lambda: SymmetricTensor.zeros([Leg(HUGE, OUT)] * 60),
        ValueError,
        "MAX_ENTRIES",
    ),
    (
        lambda: tenet.identity(GradedSpace.new(U1, {0: 10**30})),
        ValueError,
        "MAX_ENTRIES",
    ),
    (
        lambda: tenet.identity(
            GradedSpace.new(SU2, {SU2Sector(10**6): 1})
        ).to_dense(),
        ValueError,
        "MAX_ENTRIES",
    ),
    (
        lambda: SymmetricTensor.zeros([Leg(MANY, OUT)] * 4),
        ValueError,
        "MAX_TREES",
    ),
    (
        lambda: SymmetricTensor.zeros([Leg(V, OUT), Leg(V, OUT, True)] * 25),
        ValueError,
        "MAX_TREES",
    ),
    (
        lambda: SymmetricTensor.zeros([Leg(V, OUT)] * 500),
        ValueError,
        "MAX_LEGS",
    ),
    (
        lambda: tenet.identity(
            [GradedSpace.new(SU2, {SU2Sector(10**10): 1})] * 2
        ),
        ValueError,
        "MAX_TREES",
    ),
]


@pytest.mark.parametrize(("call", "error", "cause"), REFUSALS)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call()


@pytest.mark.parametrize(
    "function",
    [
        linalg.eigh,
        linalg.eig,
        linalg.eigvals,
        linalg.expm,
        linalg.sqrtm,
        tenet.trace,
    ],
)
def test_square_means_the_same_legs(function):
    twin = GradedSpace.new(U1, {0: 2, -1: 1})
    with pytest.raises(ValueError, match="square"):
        function(
            SymmetricTensor.random([Leg(V, OUT), Leg(twin, IN, dual=True)])
        )


@pytest.mark.parametrize(
    "function",
    [
        linalg.select_bond,
        linalg.svd_truncated,
        linalg.svd_with_selection,
        linalg.eigh_truncated,
    ],
)
@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({}, ValueError, "`(svd|eigh)`"),
        ({"max_bond": 0}, ValueError, "max_bond"),
        ({"max_bond": -1}, ValueError, "max_bond"),
        ({"max_bond": 2.5}, TypeError, "max_bond"),
        ({"max_bond": True}, TypeError, "max_bond"),
        ({"cutoff": -1e-3}, ValueError, "cutoff"),
        ({"cutoff": np.nan}, ValueError, "cutoff"),
        ({"cutoff": "1e-3"}, TypeError, "cutoff"),
        ({"cutoff": 0.1, "cutoff_mode": 4}, ValueError, "rsum2"),
        ({"max_bond": 1, "cutoff_mode": "sum3"}, ValueError, "rsum2"),
        ({"max_bond": 1, "renorm": 1}, TypeError, "renorm"),
        ({"max_bond": 1, "min_bond": 2}, ValueError, "min_bond"),
        ({"cutoff": np.inf}, ValueError, "every value"),
    ],
)
def test_truncation_refusals(function, options, error, cause):
    with pytest.raises(error, match=cause):
        function(tenet.identity(V), **options)


def test_arguments_as_people_hold_them():
    expected = linalg.svd_truncated(
        THREE, ((0, 2), (1,)), max_bond=2, cutoff=0.25
    )
    for axes in (
        [[0, -1], [1]],
        (np.array([0, 2]), 1),
        (range(0, 3, 2), iter([1])),
    ):
        options = {
            "max_bond": np.int32(2),
            "cutoff": np.float32(0.25),
            "renorm": np.False_,
        }
        assert linalg.svd_truncated(THREE, axes, **options) == expected
    assert linalg.select_bond(SQUARE, max_bond=10**400).reduced_dim == 3
    assert GradedSpace.new(U1, zip(np.arange(3), np.array([2, 1, 0]))) == V
    assert THREE.transpose(1, 0, 2) == THREE.transpose([1, 0, -1])


def test_arrays_as_people_hold_them():
    a = np.diag([1, 2, 3]) + np.diag([4, 0], 1)
    frozen = np.asfortranarray(a, ">f8")
    frozen.setflags(write=False)
    strided = np.kron(a, np.ones((2, 2)))[::2, ::2]
    for array in (
        a.tolist(),
        a.astype(np.uint8),
        frozen,
        strided,
        a.astype(np.float16),
        np.ma.array(a),
    ):
        assert np.array_equal(
            tenet.from_dense(array, SQUARE.legs).to_dense(), a
        )
        assert np.array_equal(matrix_map({0: array}).to_dense(), a)


def test_mixed_types_and_backends(on):
    s = linalg.svdvals(SQUARE)
    variants = [
        x for t in (SQUARE, s) for x in (t, t.astype(np.complex64), on(t))
    ]
    for a, b in itertools.product(variants, repeat=2):
        x, y = np.asarray(a.to_dense()), np.asarray(b.to_dense())
        for ours, theirs in (
            (a @ b, x @ y),
            (a - b, x - y),
            (tenet.einsum("ab,ca->cb", a, b), y @ x),
        ):
            assert ours.dtype == theirs.dtype and np.allclose(
                ours.to_dense(), theirs, atol=1e-6
            )
            assert (ours.backend == "jax") == ("jax" in (a.backend, b.backend))
        assert_close(a @ linalg.solve(a, b), b, 1e-5)


@pytest.mark.parametrize("provider", [U1, SU2, Fibonacci], ids=repr)
def test_empty_spaces(provider, on):
    empty = GradedSpace.new(provider, {})
    t = on(
        tenet.identity([empty, GradedSpace.new(provider, {provider.unit: 2})])
    )
    for function in TRACEABLE:
        found = function(t)
        assert all(
            x.data.size == 0
            for x in (found if type(found) is tuple else [found])
        )
    assert (
        tenet.norm(t)
        == tenet.trace(t)
        == linalg.rank(t)
        == tenet.einsum("abab", t)
        == 0
    )
    assert tenet.repartition(t, (0,), (2, 3, 1)).shape == (0, 0, 2, 2)
    assert provider is Fibonacci or tenet.from_dense(t.to_dense(), t.legs) == t


def test_an_empty_side():
    everything = (0, 1, 2), ()
    state = tenet.repartition(THREE, *everything)
    u, s, vh = linalg.svd_truncated(THREE, everything, max_bond=4)
    assert np.allclose(s.data, tenet.norm(THREE))
    assert_close(u @ s @ vh, state)
    w, p = linalg.polar(state)
    assert p.ndim == 0 and np.isclose(p.to_dense(), tenet.norm(THREE))
    assert_close(w @ p, state)
