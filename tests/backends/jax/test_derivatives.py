import jax
import numpy as np
import pytest

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, adjoint, linalg
from tenet.symmetry import SU2, U1, Fibonacci, fZ2
from tests.backends.jax.differences import (
    SHAPES,
    SPECTRA,
    assert_derivatives,
    bond_of,
    both_modes,
    central,
    direction,
    probe,
    sweep,
    with_spectrum,
)
from tests.examples import POOLS, matrix_map

MIXED = [
    (U1, float),
    (U1, complex),
    (fZ2, complex),
    (SU2, float),
    (SU2, complex),
    (Fibonacci, complex),
]


@pytest.mark.parametrize(("provider", "dtype"), MIXED, ids=str)
def test_svd(provider, dtype):
    def f(t):
        u, s, vh = linalg.svd(t, bond=bond_of(provider, 2))
        x, y, z = linalg.svd(t)
        trace = tenet.inner(tenet.identity(s.codomain), s)
        products = (
            u @ s @ vh,
            u @ adjoint(u),
            adjoint(vh) @ s @ s @ vh,
            x @ y @ z,
        )
        return [trace, *map(probe, products)]

    sweep(f, provider, dtype, SPECTRA)


@pytest.mark.parametrize(
    ("provider", "dtype"), MIXED[::2] + MIXED[-1:], ids=str
)
def test_eigh(provider, dtype):
    def f(t):
        w, v = linalg.eigh(t, bond=bond_of(provider, 2), check=False)
        x, y = linalg.eigh(t, check=False)
        return [
            probe(v @ w @ adjoint(v)),
            probe(v @ adjoint(v)),
            probe(y @ x @ x @ adjoint(y)),
        ]

    signed = {k: np.multiply(v, [-1, -1, 1, 1]) for k, v in SPECTRA.items()}
    sweep(f, provider, dtype, signed | {"opposite": [2, -2, 0, 0]}, True)


@pytest.mark.parametrize(("provider", "dtype"), MIXED[1::2], ids=str)
def test_polar(provider, dtype):
    def f(t):
        return [
            *map(probe, linalg.polar(t)),
            probe(linalg.polar(t, side="right")[1]),
        ]

    spectra = SPECTRA | {"isometry": [1, 1, 1, 1], "decaying": [9, 3, 1, 0.3]}
    sweep(f, provider, dtype, spectra)


@pytest.mark.parametrize("dtype", [float, complex])
def test_qr_null_spaces_and_phases(dtype):
    def f(t):
        left, right = linalg.left_null(t), linalg.right_null(t)
        factors = *linalg.qr(t, positive=True), *linalg.lq(t, positive=True)
        u, _, vh = linalg.svd(t, fix_phases=True)
        return [probe(x) for x in (*factors, left, right, u, vh)]

    sweep(f, U1, dtype, {"generic": SPECTRA["generic"]})


def test_fixed_phases_keep_the_product_exact_at_degeneracy():
    def f(t):
        u, s, vh = linalg.svd(t, fix_phases=True)
        return [probe(u @ s @ vh)]

    sweep(f, fZ2, complex, {"pairs": SPECTRA["both pairs"]})


@pytest.mark.parametrize("dtype", [float, complex])
def test_expm_and_eigvals(dtype):
    def f(t):
        w = linalg.eigvals(t)
        cubes = tenet.inner(tenet.identity(w.codomain), w @ w @ w).real
        return [probe(linalg.expm(t, alpha=a)) for a in (0.3, -2j)] + [cubes]

    t = direction(with_spectrum(SU2, [1, 1, 1, 1], dtype, True), seed=5) * 9
    assert_derivatives(f, both_modes(f), t, direction(t))


@pytest.mark.parametrize("provider", SHAPES, ids=repr)
def test_through_leg_moves(provider):
    space = GradedSpace.new(provider, dict.fromkeys(POOLS[provider][:3], 2))
    legs = (
        Leg(space, OUT),
        Leg(space, OUT, True),
        Leg(space, IN),
        Leg(space, IN),
    )
    t = SymmetricTensor.random(legs, 0, complex)
    axes = ((0, 3), (2, 1)) if provider.symmetric else ((1, 3), (0, 2))
    bond = linalg.select_bond(t, axes, max_bond=12).bond

    def f(t):
        u, s, vh = linalg.svd(t, axes, bond=bond)
        return probe(u @ s @ vh)

    d = direction(t)
    value, g = jax.jit(tenet.ad.value_and_grad(f))(t)
    assert np.isclose(value, f(t))
    assert np.isclose(tenet.inner(g, d).real, central(f, t, d), 1e-6, 0)


@pytest.mark.parametrize("dtype", [float, complex])
def test_second_derivatives(dtype):
    def f(t):
        u, s, vh = linalg.svd(t, bond=bond_of(fZ2, 2))
        w, v = linalg.eigh(adjoint(t) @ t, bond=bond_of(fZ2, 2))
        gate = linalg.expm(v @ w @ adjoint(v), alpha=-0.2)
        return probe(u @ s @ vh) + probe(u @ vh) + probe(gate)

    hessian = jax.jit(lambda t, d: jax.jvp(tenet.ad.grad(f), (t,), (d,))[1])
    for name in "generic", "both pairs":
        t = with_spectrum(fZ2, SPECTRA[name], dtype)
        d, e = direction(t), direction(t, 2)
        truth = central(lambda x, e=e: central(f, x, e, 1e-2), t, d, 1e-2)
        assert np.isclose(tenet.inner(hessian(t, d), e).real, truth, 1e-6, 0)


def test_single_precision_without_x64():
    def f(t):
        u, s, vh = linalg.svd(t, bond=bond_of(SU2, 2))
        return [probe(u @ s @ vh)]

    with jax.enable_x64(False):
        derivatives = both_modes(f)
        for name, values in SPECTRA.items():
            t = with_spectrum(SU2, values, complex).astype(np.complex64)
            assert t.to_backend("jax").dtype == np.complex64
            for scale in 1e-25, 1.0, 1e25:
                d = scale * direction(t)
                assert_derivatives(f, derivatives, scale * t, d, 2e-3, name)


C = np.arange(1.0, 10).reshape(3, 3)


def gradient(f, *blocks):
    found = jax.jit(jax.grad(f))(matrix_map(dict(enumerate(blocks))))
    return np.asarray(found.to_dense())


def product(t, rank=None):
    bond = rank and GradedSpace.new(U1, {0: rank})
    u, s, vh = linalg.svd(t, bond=bond)
    return (u @ s @ vh).to_dense()


def linear(t):
    return (C * product(t)).sum()


@pytest.mark.parametrize("scale", [1e-200, 1e-8, 1, 1e8, 1e200, 0])
@pytest.mark.parametrize("values", [(2, 2, 5), (3, 0, 0)])
def test_linear_function_of_the_product(values, scale):
    assert np.allclose(gradient(linear, scale * np.diag(values)), C, 1e-12)


def test_discarded_zeros():
    found = gradient(lambda t: (C * product(t, 1)).sum(), np.diag([3, 0, 0]))
    assert np.allclose(found, [[1, 2, 3], [4, 0, 0], [7, 0, 0]], 0, 1e-12)


def test_a_cut_through_a_degenerate_group_is_finite():
    assert np.isfinite(
        gradient(lambda t: product(t, 1).sum(), np.eye(3))
    ).all()
    assert np.isfinite(
        gradient(lambda t: product(t).sum(), np.zeros((3, 2)))
    ).all()


def test_at_the_identity():
    def rebuilt(t):
        w, v = linalg.eigh(t)
        return (v @ w @ adjoint(v)).to_dense()[0, 1]

    for f in rebuilt, lambda t: linalg.polar(t)[1].to_dense()[0, 1]:
        assert np.allclose(
            gradient(f, np.eye(2)), [[0, 0.5], [0.5, 0]], 0, 1e-14
        )


def test_top_eigenvector_above_a_degenerate_pair():
    def f(x):
        h = matrix_map({0: np.diag([5, 2, 2])}) + x * matrix_map(
            {0: [[0, 1, 0], [1, 0, 0], [0, 0, 0]]}
        )
        v = linalg.eigh(h)[1].to_dense()[:, -1]
        return v[0] * v[1]

    assert np.isclose(jax.grad(f)(0.0), 1 / 3, 1e-13)


def test_a_dropped_sector_has_no_gradient():
    found = gradient(lambda t: product(t, 1).sum(), C[:2, :2], C[1:, 1:])
    assert found[:2, :2].all() and not found[2:].any()


def test_null_projector_of_a_unit_vector():
    def f(t):
        n = linalg.left_null(t)
        return (C[:2, :2] * (n @ adjoint(n)).to_dense()).sum()

    assert np.allclose(gradient(f, [[1], [0]]), [[0], [-6]])


def test_squared_norm_at_zero():
    assert not gradient(lambda t: tenet.norm(t) ** 2, np.zeros((2, 2))).any()


def test_eig_refuses():
    with pytest.raises(NotImplementedError, match="eigenvectors"):
        gradient(lambda t: tenet.norm(linalg.eig(t)[1]), C)
