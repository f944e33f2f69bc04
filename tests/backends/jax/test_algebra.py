import jax
import numpy as np
import pytest
from hypothesis import given, settings

import tenet
from tenet import adjoint, linalg
from tenet.symmetry import SU2, U1, fZ2
from tests.backends.jax.differences import (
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
from tests.examples import SYMMETRIC, matrix_map, networks

SOME = {
    k: SPECTRA[k] for k in ("generic", "both pairs", "gap 1e-6", "gap 1e-9")
}


@pytest.mark.parametrize("dtype", [float, complex])
def test_functions_of_a_square_map(dtype):
    def f(t):
        powers = (linalg.matrix_power(t, p) for p in (-0.7, 2, -1))
        results = (
            linalg.sqrtm(t),
            linalg.logm(t / tenet.norm(t)),
            linalg.solve(t, t @ adjoint(t)),
            linalg.cholesky(t + tenet.dagger(t)),
            *powers,
        )
        w = linalg.eigvalsh(t, check=False)
        return [*map(probe, results), tenet.trace(w @ w @ w)]

    sweep(f, fZ2, dtype, SOME, hermitian=True)


def test_roots_of_a_map_that_is_not_normal():
    def f(t):
        return [probe(linalg.sqrtm(t)), probe(linalg.logm(t))]

    t = matrix_map(
        {0: [[2, -3], [1, 2]], 1: [[1, 5, 0], [0, 2, 0], [0, 0, 1]]}
    )
    assert_derivatives(f, both_modes(f), t, direction(t))


def test_what_a_trace_cannot_compute_is_nan():
    root = jax.jit(linalg.sqrtm)
    for block in [[0, 1], [0, 0]], [[-1, 0], [0, 1]], [[np.inf, 0], [0, 1]]:
        assert np.isnan(root(matrix_map({0: block})).data).all()
    assert np.isnan(
        jax.jit(linalg.inv)(
            matrix_map({0: np.arange(1, 10).reshape(3, 3) / 10})
        ).data
    ).all()
    negative = matrix_map({0: [[-4 + 0j]]})
    assert np.allclose(root(negative).data, 2j)
    of_values = jax.jit(lambda t: linalg.sqrtm(linalg.eigh(t)[0]))
    assert np.allclose(of_values(negative).data, 2j)
    assert np.isnan(of_values(negative.astype(float)).data)
    assert np.isnan(jax.jit(linalg.rank)(matrix_map({0: [[1, np.nan]]})))


@pytest.mark.parametrize(
    ("provider", "dtype"), [(U1, complex), (SU2, float)], ids=str
)
def test_functions_of_singular_values(provider, dtype):
    def f(t):
        u, s, vh = linalg.svd(t, bond=bond_of(provider, 2))
        left, right = u @ linalg.sqrtm(s), linalg.sqrtm(s) @ vh
        results = (
            left @ right,
            left @ adjoint(left),
            u @ linalg.inv(s) @ vh,
            linalg.pinv(t),
            linalg.pinv(u @ s @ vh, rtol=1e-6),
        )
        return [*map(probe, results), tenet.trace(linalg.svdvals(t))]

    sweep(f, provider, dtype, SOME)


def test_rank_cond_and_lstsq():
    def f(t):
        b = tenet.SymmetricTensor.random(t.legs, 3)
        return [linalg.cond(t) * linalg.rank(t), probe(linalg.lstsq(t, b))]

    rng = np.random.default_rng(0)
    t = 5 * matrix_map(
        {0: rng.normal(size=(5, 3)), 1: rng.normal(size=(4, 2))}
    )
    assert_derivatives(f, both_modes(f), t, direction(t))


def test_reshaping():
    def f(t):
        both = tenet.tensor_product(t, adjoint(t))
        fused = tenet.fuse(tenet.twist(both, 0), (0, 2), preserve="einsum")
        total = tenet.direct_sum(t, t)
        results = (
            tenet.split(fused, 0, both.legs[::2], preserve="einsum"),
            tenet.trace(both, (0, 3)),
            tenet.embed(t, total.legs) + total,
            tenet.from_vector(tenet.to_vector(t) ** 2, t),
        )
        return list(map(probe, results))

    t = with_spectrum(fZ2, SPECTRA["generic"], complex)
    assert_derivatives(f, both_modes(f), t, direction(t))


@settings(max_examples=12)
@given(networks(SYMMETRIC))
def test_networks(network):
    equation, (first, *others) = network

    def f(t):
        result = tenet.einsum(equation, t, *others)
        return probe(result) if hasattr(result, "legs") else result.real

    value, gradient = jax.jit(tenet.ad.value_and_grad(f))(first)
    assert np.isclose(value, f(first))
    assert np.isclose(
        tenet.inner(gradient, first).real, central(f, first, first)
    )


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("dtype", [np.float32, float, complex])
def test_a_compiled_norm_at_any_scale(count, dtype):
    info, norm = np.finfo(dtype), jax.jit(tenet.norm)
    for size in 0, 4 * info.tiny, 1, info.max / 2:
        t = (
            matrix_map({0: [[1] * count]}).astype(dtype).to_backend("jax")
            * size
        )
        assert np.isclose(norm(t), size * count**0.5, atol=0)
