"""Small inputs that break other libraries, on every way of running."""

import copy
import dataclasses
import itertools
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import jax
import numpy as np
import pytest

import tenet
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    linalg,
    norm,
)
from tenet.backends.jax import drivers as jax_drivers
from tenet.backends.numpy import drivers
from tenet.backends.numpy import svd as singular
from tenet.symmetry import SU2, U1, SU2Sector, ZNProvider, fZ2
from tests.examples import (
    assert_close,
    assert_isometry,
    dense_matrix,
    matrix_map,
)

HARD = dict(
    np.load(Path(__file__).parent / "reference/matrices/gesdd_fails.npz")
)
tenet.enable_jax()


@pytest.fixture(params=["numpy", "jax"])
def on(request):
    """Puts a tensor on a backend."""
    return lambda t: t.to_backend(request.param)


@pytest.fixture(params=["numpy", "jax", "jit"])
def run(request):
    """Calls a function on a tensor: directly, or compiled."""
    if request.param == "jit":
        return lambda f, t: jax.jit(lambda t: f(t))(t)
    return lambda f, t: f(t.to_backend(request.param))


def diagonal(*blocks, provider=U1, labels=None):
    labels = labels or range(len(blocks))
    return matrix_map(dict(zip(labels, map(np.diag, blocks))), provider)


def values(s):
    return np.diagonal(s.to_dense())


def bond(**table):
    return GradedSpace.new(U1, {int(q[1:]): m for q, m in table.items()})


# Drivers and magnitudes


@pytest.mark.parametrize("name", HARD)
def test_matrices_on_which_gesdd_fails(name, run, on):
    for a in HARD[name], HARD[name].T:
        t = matrix_map({0: a})
        (u, s, vh), (w, p) = run(linalg.svd, t), run(linalg.polar, t)
        x, y, z = linalg.svd_truncated(on(t), max_bond=len(a))
        for product in u @ s @ vh, w @ p, x @ y @ z:
            assert_close(product, t, 1e-13)
        for isometry in u, adjoint(vh), x:
            assert_close(
                adjoint(isometry) @ isometry, tenet.identity(u.domain), 1e-13
            )


def check_both_factorizations(call, n, dtype):
    t = SymmetricTensor.random(diagonal([1] * n).legs, 0, dtype)
    for t in t, t @ diagonal(0.8 ** np.arange(n)):  # noqa: B020
        u, s, vh = call(linalg.svd, t)
        assert_close(u @ s @ vh, t)
        assert_isometry(u)
    w, v = call(linalg.eigh, t + tenet.dagger(t))
    assert_close(v @ w @ adjoint(v), t + tenet.dagger(t))
    assert (np.diff(values(w)) >= 0).all()


@pytest.mark.parametrize("n", [40, 110])
@pytest.mark.parametrize("dtype", [float, complex])
@pytest.mark.parametrize("symptom", ["status", "nan", "skewed"])
def test_a_failing_fast_driver_is_replaced(monkeypatch, n, dtype, symptom):
    real_call, failures = drivers.call, set()

    def failing(name, char, *arguments):
        info = real_call(name, char, *arguments)
        if name not in ("gesdd", "bdsdc", "syevd"):
            return info
        failures.add(name)
        for x in arguments:
            if np.ndim(x) == 2:
                x[-1, -2] += 1e-7 if symptom == "skewed" else np.nan
        return int(symptom == "status")

    for module in drivers, singular:
        monkeypatch.setattr(module, "call", failing)
    check_both_factorizations(lambda f, t: f(t), n, dtype)
    assert failures >= {"syevd", "gesdd" if n < 100 else "bdsdc"}


@pytest.mark.parametrize("route", ["by_jax"], indirect=True)
def test_a_failing_fast_driver_is_replaced_under_jit(monkeypatch, route):
    real, failures = jax_drivers.retried, []

    def failing(fast, slow, a):
        failures.append(a.shape)
        return real(lambda a: tuple(x * np.nan for x in fast(a)), slow, a)

    monkeypatch.setattr(jax_drivers, "retried", failing)
    check_both_factorizations(lambda f, t: jax.jit(f)(t), 37, complex)
    assert len(failures) >= 2


TRACEABLE = [
    linalg.svd,
    linalg.svdvals,
    linalg.qr,
    linalg.lq,
    linalg.polar,
    linalg.eigh,
    linalg.eigvalsh,
    linalg.eig,
    linalg.eigvals,
    linalg.expm,
    linalg.inv,
    linalg.pinv,
    linalg.sqrtm,
    linalg.cholesky,
]


@pytest.mark.parametrize("function", TRACEABLE)
def test_infinite_input(function):
    a = np.arange(1.0, 10).reshape(3, 3)
    a[0, 0] = np.inf
    t = matrix_map({0: a})
    for backend in "numpy", "jax":
        with pytest.raises(ValueError, match="NaN or Inf"):
            function(t.to_backend(backend))
    assert any(
        np.isnan(x).any() for x in jax.tree.leaves(jax.jit(function)(t))
    )


@pytest.mark.parametrize(
    "function",
    [linalg.svd_truncated, linalg.select_bond, linalg.eigh_truncated],
)
def test_nan_names_its_sector(function, on):
    with pytest.raises(ValueError, match="charge=1"):
        function(on(diagonal([1], [np.nan], [3])), max_bond=1)


SCALES = [
    (1e200, float),
    (1e-200, float),
    (1e25, np.float32),
    (1e-25, np.float32),
    (1e-200, complex),
]


@pytest.mark.parametrize(("scale", "dtype"), SCALES)
def test_truncation_at_extreme_scales(scale, dtype, on):
    t = on(diagonal(scale * np.array([1, 0.5, 1e-9])).astype(dtype))
    assert np.isclose(norm(t) / scale, 1.25**0.5)
    for renorm, mode in itertools.product(
        (False, True), ("rsum2", "rsum1", "rel")
    ):
        options = {"cutoff": 1e-6, "cutoff_mode": mode, "renorm": renorm}
        for s in (
            linalg.svd_truncated(t, **options)[1],
            linalg.eigh_truncated(t, **options)[0],
        ):
            assert np.allclose(values(s) / scale, [1, 0.5])
    assert tenet.allclose(t, t * (1 + 1e-9), atol=0) and not tenet.allclose(
        t, 1.1 * t, atol=0
    )


@pytest.mark.parametrize(("scale", "dtype"), SCALES)
@pytest.mark.parametrize("n", [3, 120])
def test_everything_scales(scale, dtype, n):
    unit = SymmetricTensor.random(diagonal([1] * n, [1] * 2).legs, 0, dtype)
    unit = unit / norm(unit)
    positive = unit @ adjoint(unit) + tenet.identity(unit.codomain, dtype)
    for function, power, t in [
        (linalg.svdvals, 1, unit),
        (lambda t: linalg.polar(t)[1], 1, unit),
        (lambda t: linalg.qr(t)[1], 1, unit),
        (
            lambda t: linalg.svd_truncated(t, max_bond=2, method="randomized")[
                1
            ],
            1,
            unit,
        ),
        (lambda t: linalg.eigh(t)[0], 1, positive),
        (linalg.inv, -1, positive),
        (linalg.pinv, -1, positive),
        (linalg.sqrtm, 0.5, positive),
        (linalg.sqrtm, 0.5, positive + unit / 2),
        (linalg.cholesky, 0.5, positive),
        (lambda t: linalg.solve(t, t), 0, positive),
    ]:
        found = function(scale * t) * scale**-power
        assert found.dtype == function(t).dtype
        assert_close(found, function(t), 2000 * np.finfo(dtype).eps)


def test_integer_input(run):
    t = diagonal([3, -4])
    assert t.dtype == float
    assert values(run(linalg.svd, t)[1]).tolist() == [4, 3]
    assert values(run(linalg.eigh, t)[0]).tolist() == [-4, 3]
    spin = diagonal([2], provider=SU2, labels=[SU2Sector(1)])
    cup = run(lambda t: tenet.repartition(t, (0, 1), ()), spin)
    assert np.allclose(cup.to_dense(), 2 * np.eye(2))


def test_complex_random_tensors_are_complex():
    assert SymmetricTensor.random(
        diagonal([1]).legs, 0, complex
    ).data.imag.all()


@pytest.mark.parametrize("scale", [1e-300, 1e-14, 1, 1e300])
@pytest.mark.parametrize("convert", [np.asarray, jax.numpy.asarray])
def test_from_dense_never_projects(scale, convert):
    legs = diagonal([1], [1]).legs
    SymmetricTensor.from_dense(convert(scale * np.eye(2)), legs)
    with pytest.raises(ValueError, match=r"0\.000707 of"):
        SymmetricTensor.from_dense(
            convert(scale * np.array([[1, 1e-3], [0, 1]])), legs
        )
    with pytest.raises(ValueError, match="NaN"):
        SymmetricTensor.from_dense(convert([[scale, np.nan], [0, 1]]), legs)


def test_from_dense_under_a_trace_gives_nan():
    legs = diagonal([1], [1]).legs
    assert np.isnan(
        jax.jit(lambda a: tenet.from_dense(a, legs))(np.ones((2, 2))).data
    ).all()


def test_expm_has_no_ceiling(run):
    def exponential(block, alpha):
        return run(
            lambda t: linalg.expm(t, alpha=alpha), matrix_map({0: block})
        ).data

    assert np.allclose(exponential([[1, -1], [-1, 1]], -1e6), 0.5, 0, 1e-9)
    assert abs(exponential([[1]], -42j)[0] - np.exp(-42j)) < 1e-13
    assert not exponential([[2, 1], [1, 2]], -1e300).any()
    assert np.allclose(
        exponential(np.diag([1e20, 1, 90]), -1)[::4],
        np.exp([-1e20, -1, -90]),
        1e-12,
        0,
    )


def test_eigh_judges_hermiticity_by_the_whole_tensor(run):
    t = matrix_map({0: [[0, 1e-17], [0, 0]], 1: [[0, 1], [1, 1e-15j]]})
    assert np.allclose(values(run(linalg.eigh, t)[0]), [0, 0, -1, 1])


def test_unchecked_eigh_uses_the_hermitian_part(run, on):
    t = matrix_map({0: [[0, 2], [0, 0]]})
    with pytest.raises(ValueError, match="`eig`"):
        linalg.eigh(on(t))
    assert np.allclose(
        values(run(lambda t: linalg.eigh(t, check=False), t)[0]), [-1, 1]
    )


# Truncation


def test_ties(on):
    t = on(diagonal([1, 0.5], [0.5, 0.1]))
    assert linalg.select_bond(t, max_bond=2).bond == bond(q0=2)
    assert linalg.select_bond(t, max_bond=2, degeneracy_tol=1e-8).bond == bond(
        q0=1
    )
    for tolerance in None, 1e-8:
        found = linalg.select_bond(
            on(diagonal([1] * 4)), max_bond=2, degeneracy_tol=tolerance
        )
        assert (found.reduced_dim, found.discarded_weight) == (2, 2)


def test_multiplets_stay_whole(on):
    spins = [SU2Sector(0), SU2Sector(2)]
    t = on(diagonal([1], [0.8], provider=SU2, labels=spins))
    found = linalg.select_bond(t, max_bond=3)
    assert found.kept == ((1, spins[0], 0),) and found.next_multiplet == (
        0.8,
        spins[1],
        0,
    )
    assert (found.undershoot, found.next_dense_cost) == (2, 3)
    assert np.isclose(found.discarded_weight, 1.92)
    found = linalg.select_bond(t, max_bond=4)
    assert (found.dense_dim, found.next_multiplet, found.next_dense_cost) == (
        4,
        None,
        0,
    )


def test_the_six_modes(on):
    kept = {"abs": 3, "sum2": 3, "sum1": 3, "rel": 2, "rsum1": 2, "rsum2": 1}
    t = on(diagonal([4, 2, 1]))
    for mode, count in kept.items():
        assert (
            linalg.select_bond(t, cutoff=0.3, cutoff_mode=mode).reduced_dim
            == count
        )
    assert linalg.select_bond(t, cutoff=0.3).reduced_dim == kept["rsum2"]


def test_values_on_the_threshold(on):
    t = on(diagonal([4, 2, 1]))
    for mode, cutoff, count in (
        ("abs", 2, 1),
        ("rel", 0.5, 1),
        ("sum2", 5, 2),
        ("sum1", 1, 3),
    ):
        assert (
            linalg.select_bond(t, cutoff=cutoff, cutoff_mode=mode).reduced_dim
            == count
        )


def test_zeros(on):
    t = on(diagonal([1, 0]))
    assert linalg.select_bond(t, max_bond=2).reduced_dim == 2
    assert linalg.select_bond(t, cutoff=0, cutoff_mode="abs").reduced_dim == 1
    _, s, _, found = linalg.svd_with_selection(0 * t, max_bond=1, renorm=True)
    assert s.data.tolist() == [0] and found.scale == 1


def test_a_sector_leaves_the_bond(on):
    t = on(diagonal([1], [1e-14]))
    u, s, vh = linalg.svd_truncated(t, cutoff=1e-10)
    assert s.legs[0].space == bond(q0=1) and np.isclose(
        norm(t - u @ s @ vh), 1e-14, atol=0
    )


def test_ties_are_settled_alike_by_every_route():
    rng = np.random.default_rng(0)
    t = matrix_map(
        {
            q: np.linalg.qr(rng.normal(size=(n, n)))[0]
            for q, n in enumerate((5, 40, 130))
        }
    )
    for max_bond in range(1, 175, 12):
        found = linalg.select_bond(t, max_bond=max_bond).bond
        assert (
            linalg.svd_truncated(t, max_bond=max_bond)[1].legs[0].space
            == found
        )


# Structure


def test_legs_that_cannot_couple(run):
    t = SymmetricTensor.random([Leg(bond(q0=2), OUT), Leg(bond(q1=3), IN)], 0)
    for function in linalg.svd, linalg.qr, linalg.lq:
        first, *_, last = run(function, t)
        assert first.shape == (2, 0) and last.shape == (0, 3)
    assert run(linalg.left_null, t).legs[-1].space == bond(q0=2)
    w, p = run(linalg.polar, t)
    assert w @ p == t and p.data.tolist() == [0] * 9
    with pytest.raises(ValueError, match="no singular values"):
        linalg.svd_truncated(t, max_bond=1)


def test_null_space_of_a_one_sided_sector(run):
    t = SymmetricTensor.random(
        [Leg(bond(q0=2, q1=3), OUT), Leg(bond(q0=1), IN)], 0
    )
    assert run(linalg.left_null, t).legs[-1].space == bond(q0=1, q1=3)


@pytest.mark.parametrize("provider", [U1, ZNProvider(3)], ids=repr)
def test_every_dual_pattern_and_split(provider):
    space = GradedSpace.new(provider, {0: 1, 1: 2, -1: 3})
    for duals in itertools.product((False, True), repeat=3):
        t = SymmetricTensor.random(
            map(Leg, [space] * 3, (OUT, OUT, IN), duals), 0
        )
        for order, cut in itertools.product(
            itertools.permutations(range(3)), range(4)
        ):
            axes = order[:cut], order[cut:]
            u, s, vh = linalg.svd(t, axes)
            assert not (u.legs[-1].dual or vh.legs[0].dual)
            dense = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
            assert np.allclose(np.sort(values(s))[::-1], dense[dense > 1e-12])


def test_two_fermionic_legs(on):
    mode = GradedSpace.new(fZ2, {0: 1, 1: 1})
    kinds = list(itertools.product((OUT, IN), (False, True)))
    for first, second, order in itertools.product(
        kinds, kinds, ((0, 1), (1, 0))
    ):
        t = on(
            tenet.from_dense(
                np.diag([0.8, 0.6]), [Leg(mode, *first), Leg(mode, *second)]
            )
        )
        u, s, vh = linalg.svd(t, (order[:1], order[1:]))
        assert np.allclose(values(s), [0.8, 0.6])
        crossed = order != t.structure.out_axes + t.structure.in_axes[::-1]
        assert np.allclose(values(u @ s @ vh), [0.8, -0.6 if crossed else 0.6])


def test_eight_legs_of_three_spins():
    space = GradedSpace.new(SU2, {SU2Sector(j): 1 for j in range(3)})
    t = SymmetricTensor.random([Leg(space, OUT)] * 4 + [Leg(space, IN)] * 4, 0)
    axes = (0, 2, 4, 6), (1, 3, 5, 7)
    dense = np.linalg.svd(dense_matrix(t, axes), compute_uv=False)
    assert np.allclose(
        np.sort(values(linalg.svd(t, axes)[1]))[::-1], dense, 0, 1e-11
    )


def test_four_large_spins():
    space = GradedSpace.new(SU2, {SU2Sector(100): 1})
    # Crossed, the identity is a single singlet of length 101.
    s = linalg.svd(tenet.identity([space, space]), ((0, 2), (1, 3)))[1]
    assert np.allclose(s.data, 101 * np.eye(101)[0], 0, 1e-12)


def test_copies_and_processes(on):
    space = GradedSpace.new(fZ2 * SU2, {(1, SU2Sector(1)): 2})
    t = on(SymmetricTensor.random([Leg(space, OUT), Leg(space, IN)], 0))
    selection = linalg.select_bond(t, max_bond=2)
    for x in t, linalg.svd(t)[1], selection, t.structure, t.legs[0]:
        assert pickle.loads(pickle.dumps(x)) == x == copy.deepcopy(x)
    t = t.to_backend("numpy")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(linalg.svd, t).result() == linalg.svd(t)


def test_a_penalty_term_in_single_precision(run):
    t = diagonal([-1e10, 1]).astype(np.float32)
    assert np.allclose(values(run(linalg.expm, t)), [0, np.e])


@pytest.mark.parametrize(
    "function", [linalg.qr, linalg.left_null, linalg.pinv]
)
def test_the_very_top_of_the_range_is_refused(function):
    with pytest.raises(ValueError, match="scale the tensor down"):
        function(matrix_map({0: np.float32([[2e38], [1e38]])}))


@pytest.mark.parametrize("n", [75, 160])
@pytest.mark.parametrize("dtype", [float, complex])
def test_eigvals_has_the_order_of_eig(n, dtype):
    t = SymmetricTensor.random(diagonal([1] * n).legs, 0, dtype)
    assert tenet.allclose(linalg.eigvals(t), linalg.eig(t)[0])


def test_a_full_contraction_needs_no_more_trees_than_its_tensors():
    space = GradedSpace.new(U1, dict.fromkeys(range(13), 1))
    t = SymmetricTensor.random([Leg(space, OUT)] * 3 + [Leg(space, IN)] * 3, 0)
    assert np.isclose(
        tenet.einsum("abcdef,abcdef", adjoint(t), t), norm(t) ** 2
    )


def test_a_selection_is_a_frozen_record():
    found = linalg.select_bond(diagonal([3, 2], [1]), max_bond=2)
    fields = {
        x.name: getattr(found, x.name) for x in dataclasses.fields(found)
    }
    assert linalg.BondSelection(**fields) == found and len(fields) == 9
    with pytest.raises(dataclasses.FrozenInstanceError):
        found.scale = 2
