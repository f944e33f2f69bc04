"""Derivatives that the usual rules get wrong, each with its exact value."""

import functools

import jax
import jax.numpy as jnp
import mpmath
import numpy as np
import pytest
import scipy.linalg

import tenet
from tenet import GradedSpace, dagger, linalg
from tenet.symmetry import U1
from tests.backends.jax.differences import jit
from tests.examples import matrix_map
from tests.spectra import gaussian, isometry, product

tenet.enable_jax()


def herm(a):
    return a.conj().T


def random(shape, dtype=float, seed=0):
    return gaussian(np.random.default_rng(seed), shape, dtype)


def with_values(values, dtype=float, rows=None, hermitian=False):
    rng, n = np.random.default_rng(1), len(values)
    u, v = isometry(rng, rows or n, n, dtype), isometry(rng, n, n, dtype)
    return product(u, np.array(values), u if hermitian else v).astype(dtype)


def on_arrays(f):
    """A function of one block, as a function of its matrix."""

    def of_array(a):
        found = f(matrix_map({0: a}))
        return found.to_dense() if hasattr(found, "legs") else found

    return of_array


@functools.cache
def first_order(f):
    def loss(a, b):
        return jnp.vdot(b, on_arrays(f)(a)).real

    along = functools.partial(jax.jvp, on_arrays(f))
    return jit(jax.grad(loss)), jit(along)


def gradient(f, a, b):
    """That of Re ⟨b, f(a)⟩, compiled."""
    return np.asarray(first_order(f)[0](a, b.astype(a.dtype))).conj()


def tangent(f, a, d):
    return np.asarray(first_order(f)[1]((a,), (d.astype(a.dtype),))[1])


def assert_near(found, truth, tolerance=None):
    if tolerance is None:
        tolerance = 1e-6 if np.finfo(found.dtype).bits == 64 else 1e-3
    error = np.linalg.norm(found - truth) / np.linalg.norm(truth)
    assert error <= tolerance


def usvh(t):
    u, s, vh = linalg.svd(t)
    return u @ s @ vh


def qr_product(t):
    q, r = linalg.qr(t)
    return q @ r


STEEP = {
    "to rounding": (np.geomspace(1, 1e-16, 64), float),
    "projector": (np.repeat([1.0, 0], 32), float),
    "single": (np.geomspace(1, 1e-7, 64), np.float32),
}


def expm_by_eigh(t):
    w, v = linalg.eigh(t)
    return v @ linalg.expm(w) @ dagger(v)


def expm_by_svd(t):
    _, s, vh = linalg.svd(t)
    return dagger(vh) @ linalg.expm(s @ s) @ vh


@pytest.mark.parametrize("name", STEEP)
def test_exponentials_of_steep_spectra(name):
    values, dtype = STEEP[name]
    b = random((64, 64), dtype)
    b = b + herm(b)
    a = with_values(values, dtype, hermitian=True)
    truth = scipy.linalg.expm_frechet(a.astype(b.dtype), b)[1]
    assert_near(gradient(expm_by_eigh, a, b), truth)
    assert_near(tangent(expm_by_eigh, a, b), truth)
    a = with_values(values, dtype)
    along = functools.partial(scipy.linalg.expm_frechet, herm(a) @ a)
    assert_near(gradient(expm_by_svd, a, b), 2 * a @ along(b)[1])
    assert_near(tangent(expm_by_svd, a, b), along(herm(a) @ b + b @ a)[1])


PAIRS = np.linspace(0.2, 1, 32).repeat(2) + np.tile([0, 1e-9], 32)


@pytest.mark.parametrize("rows", [64, 80])
def test_rebuilt_by_hand(rows):
    def by_svd(t):
        u, s, vh = (x.to_dense() for x in linalg.svd(t))
        return u * s.diagonal() @ vh

    def by_eigh(t):
        w, v = (x.to_dense() for x in linalg.eigh(t))
        return v * w.diagonal() @ v.T

    b = random((rows, 64))
    for values in STEEP["to rounding"][0], PAIRS:
        assert_near(gradient(by_svd, with_values(values, rows=rows), b), b)
        a, c = with_values(values, hermitian=True), b[:64] + b[:64].T
        assert_near(gradient(by_eigh, a, c), c)


READERS = {
    "to_dense": lambda s: s.to_dense(),
    "to_matrices": lambda s: tenet.to_matrices(s)[0],
    "to_blocks": lambda s: tenet.to_blocks(s)[0, 0],
    "to_vector": tenet.to_vector,
    "data": lambda s: s.data,
}


@pytest.mark.parametrize("reader", READERS)
def test_reading_s_whole_keeps_its_tangent(reader):
    def rebuilt(t):
        u, s, vh = linalg.svd(t)
        return u.to_dense() @ READERS[reader](s).reshape(4, 4) @ vh.to_dense()

    a, b = with_values([2, 1, 1, 0.7], complex), random((4, 4), complex)
    assert_near(gradient(rebuilt, a, b), b, 1e-13)


@functools.cache
def second_order(loss):
    slope = jax.grad(loss)

    def along(f, e):
        return lambda a: jax.jvp(f, (a,), (e,))[1]

    return (
        jit(lambda a, e: along(slope, e)(a)),
        jit(jax.grad(lambda a, e: (slope(a) * e).sum().real)),
        jit(lambda a, e: along(along(loss, e), e)(a)),
    )


def second_derivatives(loss, a, e):
    """The Hessian times e, as forward and as reverse over reverse."""
    return [f(a, e) for f in second_order(loss)[:2]]


def twice_forward(loss, a, e):
    return second_order(loss)[2](a, e)


def newton_polar(a):
    for _ in range(12):
        a = (a + herm(jnp.linalg.inv(a))) / 2
    return a


@pytest.mark.parametrize(
    "a",
    [
        with_values([2, 1 + 2e-8, 1, 0.5]),
        with_values([2, 1 + 1e-7, 1, 0.5], complex),
        (with_values([1] * 4) + 1e-3 * random((4, 4))).astype(np.float32),
    ],
)
def test_second_derivative_of_polar(a):
    b, e = (random((4, 4), a.dtype, seed).astype(a.dtype) for seed in (2, 3))

    def loss(a, w=None):
        w = on_arrays(lambda t: linalg.polar(t)[0])(a) if w is None else w
        return jnp.vdot(b, w + herm(w) @ a).real

    def by_newton(a):
        return loss(a, newton_polar(a))

    truth = second_order(by_newton)[0](a, e)
    tolerance = 300 * np.finfo(a.dtype).eps
    for found in second_derivatives(loss, a, e):
        assert_near(found, truth, tolerance)
    assert_near(twice_forward(loss, a, e), (truth * e).sum().real, tolerance)


def test_second_derivative_through_a_shared_root():
    def shared(t):
        u, s, vh = linalg.svd(t)
        root = linalg.sqrtm(s)
        return (u @ root) @ (root @ vh)

    def loss(a):
        return jnp.vdot(b, on_arrays(shared)(a)) ** 2

    b, e = random((2, 4, 4))
    for gap in 0, 3e-8, 1e-6, 1e-3:
        a = with_values([2, 1 + gap, 1, 0.5])
        assert_near(second_order(loss)[0](a, e), 2 * np.vdot(b, e) * b)


def test_second_derivative_of_svd_in_a_loop():
    def loss(a):
        a = jax.lax.fori_loop(0, 2, lambda _, a: on_arrays(usvh)(a), a)
        return jnp.vdot(b, a) ** 2

    b, e = random((2, 4, 4))
    for gap in 0, 3e-8, 1e-6, 1e-3:
        a = with_values([2, 1 + gap, 1, 0.5])
        for found in second_derivatives(loss, a, e):
            assert_near(found, 2 * np.vdot(b, e) * b)
        assert_near(twice_forward(loss, a, e), 2 * np.vdot(b, e) ** 2)


def test_second_derivative_of_expm_in_a_loop():
    a, e = random((2, 3, 3))

    def loss(a, expm=on_arrays(linalg.expm)):  # noqa: B008
        return jax.lax.fori_loop(0, 2, lambda _, a: expm(a / 3), a)[0, 1]

    stock = functools.partial(loss, expm=jax.scipy.linalg.expm)
    truth = jax.jvp(jax.grad(stock), (a,), (e,))[1]
    for found in second_derivatives(loss, a, e):
        assert_near(found, truth, 1e-12)


FUNCTIONS = {
    "sqrtm": (linalg.sqrtm, mpmath.sqrtm),
    "logm": (linalg.logm, mpmath.logm),
    "power": (
        lambda t: linalg.matrix_power(t, -0.5),
        lambda a: mpmath.sqrtm(a) ** -1,
    ),
}


def in_high_precision(f, a, d, order=1):
    """A derivative along d, by central differences with 60 digits."""
    with mpmath.workdps(60):
        a, d, step = (
            mpmath.matrix(a.tolist()),
            mpmath.matrix(d.tolist()),
            1e-20,
        )
        ahead, behind = f(a + step * d), f(a - step * d)
        if order == 1:
            found = (ahead - behind) / (2 * step)
        else:
            found = (ahead - 2 * f(a) + behind) / step / step
        return np.array(found.tolist(), complex)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(
    ("gap", "dtype"), [(1e-5, float), (0, float), (0.01, np.float32)]
)
def test_functions_near_a_jordan_block(name, gap, dtype):
    ours, exact = FUNCTIONS[name]
    a, b = np.array([[2, 1], [0, 2 + gap]], dtype), random((2, 2))
    tolerance = 100 * np.finfo(dtype).eps
    if gap == 0:
        assert_near(jit(on_arrays(ours))(a), on_arrays(ours)(a), tolerance)
    assert_near(
        gradient(ours, a, b), in_high_precision(exact, a.T, b), tolerance
    )


@pytest.mark.parametrize("name", FUNCTIONS)
def test_second_derivatives_of_functions_at_equal_eigenvalues(name):
    (ours, exact), e = FUNCTIONS[name], random((2, 2))

    def corner(a):
        return on_arrays(ours)(a)[0, 1]

    for a in 2 * np.eye(2), np.array([[2.0, 1], [0, 2]]):
        truth = in_high_precision(exact, a, e, order=2)[0, 1].real
        assert_near((second_order(corner)[0](a, e) * e).sum(), truth, 1e-12)


def by_mpmath_svd(rank, power):
    def f(a):
        u, s, vh = mpmath.svd_r(a)
        middle = mpmath.diag([x**power for x in s[:rank]])
        return u[:, :rank] * middle * vh[:rank, :]

    return f


@pytest.mark.parametrize("rank", [2, 3])
def test_truncation_inside_a_steep_tall_spectrum(rank):
    def truncated(t):
        u, s, vh = linalg.svd(t, bond=GradedSpace.new(U1, {0: rank}))
        return u @ s @ vh

    a = with_values([1, 1e-3, 1e-6, 1e-12, 0], rows=7)
    d, exact = random((7, 5)), by_mpmath_svd(rank, 1)
    truth = in_high_precision(exact, a, d).real
    assert_near(tangent(truncated, a, d), truth)
    assert_near(gradient(truncated, a, d), truth)  # it is a symmetric map
    bend = in_high_precision(exact, a, d, order=2)[0, 1].real
    for found in second_derivatives(
        lambda a: on_arrays(truncated)(a)[0, 1], a, d
    ):
        assert_near((found * d).sum(), bend)


def test_a_pseudo_inverse_that_cuts_between_tiny_values():
    def ours(t):
        return dagger(linalg.pinv(t, rtol=1e-9))

    a = np.eye(5, 4) * [1, 0.5, 4e-9, 5e-10]
    d, exact = random((5, 4)), by_mpmath_svd(3, -1)
    truth = in_high_precision(exact, a, d).real
    assert_near(tangent(ours, a, d), truth)
    assert_near(gradient(ours, a, d), truth)


@pytest.mark.parametrize("first", [[0.1, 0.7], [0, 0]])
def test_qr_with_dependent_leading_columns(first):
    a, b = np.c_[first, [0.3, 2.1], np.eye(2)], random((2, 4))
    assert_near(gradient(qr_product, a, b), b, 1e-14)
    assert_near(tangent(qr_product, a, b), b, 1e-14)


@pytest.mark.parametrize(
    ("x_mix", "y_mix"),
    [
        (np.eye(2), np.diag([0, 1, 1, 1])),
        (np.eye(2), np.diag([1, 1, 0, 0])),
        (np.eye(2), np.eye(4)[:, [0, 0, 2, 3]] * [1, 3, 1, 1]),
        (np.eye(2), np.outer([1, 0, 0, 0], [1, 3, -2, 0.5])),
        (np.eye(2), np.zeros((4, 4))),
        (np.diag([0, 1]), np.eye(4)),
        (np.array([[1, 3], [0, 0]]), np.eye(4)),
    ],
)
def test_qr_of_a_thin_product(x_mix, y_mix):
    x, y = random((6, 2), seed=1) @ x_mix, random((2, 4), seed=2) @ y_mix
    b = random((6, 4))
    found = x.T @ gradient(qr_product, x @ y, b)  # by the chain rule
    assert_near(found, x.T @ b, 1e-13)


@pytest.mark.parametrize("factorize", [linalg.qr, linalg.lq])
def test_a_zero_sector_that_nobody_reads(factorize):
    t, b = matrix_map({0: np.eye(2), 1: np.zeros((3, 2))}), random((2, 2))

    def loss(t):
        return sum((b * tenet.to_matrices(x)[0]).sum() for x in factorize(t))

    found = tenet.to_matrices(jit(jax.grad(loss))(t))
    alone = jit(jax.grad(loss))(matrix_map({0: np.eye(2)}))
    assert not found[1].any() and np.allclose(found[0], alone.to_dense())


@pytest.mark.parametrize("dtype", [float, complex, np.float32])
def test_polar_of_a_rank_deficient_product(dtype):
    def rebuilt(t):
        w, p = linalg.polar(t)
        return w @ p

    x, y = random((12, 3), dtype, 1), random((3, 6), dtype, 2)
    b = random((12, 6), dtype)
    found = gradient(rebuilt, (x @ y).astype(dtype), b)
    assert_near(found @ herm(y).astype(dtype), b @ herm(y))
    assert_near(herm(x).astype(dtype) @ found, herm(x) @ b)
    assert np.linalg.norm(found) <= np.linalg.norm(b)


@pytest.mark.parametrize("f", [usvh, qr_product])
def test_a_block_padded_with_zeros(f):
    a, b = np.pad(random((4, 3)), ((0, 8), (0, 3))), random((12, 6))
    for weights in b, np.eye(12)[:, -1:] * np.eye(6)[-1]:
        assert_near(gradient(f, a, weights), weights, 1e-14)
    assert_near(tangent(f, a, b), b, 1e-14)


@pytest.mark.parametrize("factorize", [linalg.svd, linalg.qr])
def test_an_arbitrary_vector_has_no_huge_gradient(factorize):
    a, b = np.pad(random((4, 3)), ((0, 8), (0, 3))), random((12, 6))
    assert abs(gradient(lambda t: factorize(t)[0], a, b)).max() < 100


def test_the_curvature_of_a_squared_norm_at_zero():
    def loss(a):
        return on_arrays(tenet.norm)(a) ** 2

    e = random((2, 2))
    for found in second_derivatives(loss, 0 * e, e):
        assert_near(found, 2 * e, 1e-15)


def test_a_hessian_where_the_cotangent_vanishes():
    a, e = with_values([3, 2, 1], hermitian=True), np.ones((3, 3))
    vectors = on_arrays(lambda t: linalg.eigh(t, fix_phases=True)[1])
    target = jit(vectors)(a)
    change = jax.jvp(vectors, (a,), (e,))[1]
    for found in second_derivatives(
        lambda a: ((vectors(a) - target) ** 2).sum(), a, e
    ):
        assert_near((found * e).sum(), 2 * (change**2).sum(), 1e-12)


def test_funm_has_two_derivatives_in_a_parameter_too():
    def ours(x):
        h = matrix_map({0: a + x[0] * e})
        return (
            linalg.funm(h, lambda w: jnp.exp(x[1] * w)).to_dense()[0, 1].real
        )

    def stock(x):
        return jax.scipy.linalg.expm(x[1] * (a + x[0] * e))[0, 1].real

    a = with_values(
        [2, 1, 1, 1 + 1e-7, 1 + 1e-4, 1e-9, 0], complex, None, True
    )
    e, x = random((7, 7), complex), np.array([0, 0.7])
    e = e + herm(e)
    assert_near(jit(jax.grad(ours))(x), jax.grad(stock)(x), 1e-9)
    assert_near(jit(jax.hessian(ours))(x), jax.hessian(stock)(x), 1e-7)
    with pytest.raises(NotImplementedError, match="third"):
        jax.eval_shape(jax.jacfwd(jax.hessian(ours)), x)


@pytest.mark.parametrize(
    ("f", "exact"),
    [
        (jnp.sqrt, mpmath.sqrt),
        (jnp.log, mpmath.log),
        (lambda w: w / (w * w + 1e-12), lambda w: w / (w * w + 1e-12)),
        (lambda w: jnp.tanh(1e7 * w - 3), lambda w: mpmath.tanh(1e7 * w - 3)),
    ],
)
def test_funm_on_a_steep_diagonal(f, exact):
    values = [1, 1 - 1e-9, 1e-3, 1e-6, 1.001e-6, 1e-7, 1e-15, 1e-15, 1e-20]
    with mpmath.workdps(80):
        points = [
            mpmath.mpf(x) + i * mpmath.mpf(1e-50) for i, x in enumerate(values)
        ]
        truth = [
            [
                (exact(x) - exact(y)) / (x - y)
                if x != y
                else mpmath.diff(exact, x)
                for x in points
            ]
            for y in points
        ]
    found = tangent(
        lambda t: linalg.funm(t, f), np.diag(values), np.ones((9, 9))
    )
    # A slope that is zero by cancellation has the rounding of f / w.
    truth, noise = (
        np.array(truth, float),
        1e-15 * abs(f(np.array(values)) / np.array(values)),
    )
    assert (
        abs(found - truth)
        <= 1e-6 * abs(truth) + np.minimum.outer(noise, noise)
    ).all()


def test_funm_where_there_is_no_derivative():
    a, b = np.diag([1.0, 1, 0]), np.ones((3, 3))
    found = gradient(lambda t: linalg.funm(t, jnp.sqrt), a, b)
    assert np.allclose(found, [[0.5, 0.5, 1], [0.5, 0.5, 1], [1, 1, 0]])

    def coupled(t):
        return linalg.funm(t, lambda w: w / w.sum())

    assert np.allclose(jit(on_arrays(coupled))(a), a / 2)
    assert np.isnan(gradient(coupled, a, b)).any()


def test_an_exponential_of_a_tiny_tensor():
    def f(t):
        w, v = linalg.eigh(t)
        return v @ linalg.expm(w) @ dagger(v)

    a, b = with_values([3e-14, 2e-14, 1e-14], hermitian=True), random((3, 3))
    assert_near(gradient(f, a, b + b.T), b + b.T, 1e-12)


def test_a_fidelity_at_its_maximum():
    def fidelity(a):
        return on_arrays(lambda t: linalg.eigh(t)[1])(a)[0, 0] ** 2

    a, e = np.diag([1.0, 2, 4]), np.ones((3, 3))
    for found in second_derivatives(fidelity, a, e):
        assert_near((found * e).sum(), -2 * (1 + 1 / 9), 1e-12)


@pytest.mark.parametrize("rows", [4, 6])
def test_differentiating_does_not_lift_a_zero_over_a_cutoff(rows):
    def loss(t):
        return tenet.trace(linalg.pinv(linalg.sqrtm(linalg.svd(t)[1])))

    t = matrix_map({0: np.pad([[2.0, 1], [0, 1]], ((0, rows - 2), (0, 2)))})
    assert np.isclose(jit(jax.value_and_grad(loss))(t)[0], loss(t))


@pytest.mark.parametrize(
    ("small", "dtype"), [(1e-12, float), (1e-5, np.float32)]
)
def test_polar_follows_small_values_in_forward_mode(small, dtype):
    a, d = np.diag([1, 0.5, small, small / 2]).astype(dtype), random((4, 4))
    truth = in_high_precision(by_mpmath_svd(4, 0), a, d).real
    assert_near(tangent(lambda t: linalg.polar(t)[0], a, d), truth)


@pytest.mark.parametrize("f", [jnp.sign, jnp.abs, lambda w: jnp.tanh(20 * w)])
def test_the_curvature_of_a_function_with_flat_stretches(f):
    def loss(x):
        return on_arrays(lambda t: linalg.funm(t, f))(a + x * (e + e.T))[0, 1]

    a, e = with_values([-3, -1, 1, 4], hermitian=True), random((4, 4))
    truth = (loss(1e-4) - 2 * loss(0) + loss(-1e-4)) / 1e-8
    assert_near(jit(jax.hessian(loss))(0.0), truth, 1e-5)


def test_funm_of_a_fixed_jax_tensor_inside_jit():
    h = matrix_map({0: [[1.0, 2], [2, 0]]}).to_backend("jax")

    def partition(beta):
        return tenet.trace(linalg.funm(h, lambda w: jnp.exp(-beta * w)))

    slope = -tenet.trace(h @ linalg.expm(h, alpha=-0.5))
    assert np.isclose(jit(jax.grad(partition))(0.5), slope)


def along_a_product(f, shape, rank):
    """A function of x y, which keeps its rank, and the change of x y."""
    x, dx = random((2, shape[0], rank), seed=4)
    y, dy = random((2, rank, shape[1]), seed=5)
    if shape[0] == shape[1]:
        y = x.T + 0.1 * y

    def loss(e):
        return (
            random(shape) * on_arrays(f)((x + e * dx) @ (y + e * dy))
        ).sum()

    return loss, 2 * np.vdot(random(shape), dx @ dy)


@pytest.mark.parametrize("f", [qr_product, usvh])
def test_second_derivatives_of_factors_at_a_constant_rank(f):
    loss, truth = along_a_product(f, (8, 5), 2)
    for found in (
        *second_derivatives(loss, 0.0, 1.0),
        twice_forward(loss, 0.0, 1.0),
    ):
        assert_near(found, truth)


def test_second_derivatives_of_powers_at_a_constant_rank():
    loss, _ = along_a_product(lambda t: linalg.matrix_power(t, 1.3), (5, 5), 2)
    truth = (loss(1e-4) - 2 * loss(0) + loss(-1e-4)) / 1e-8
    assert_near(second_order(loss)[0](0.0, 1.0), truth, 1e-5)
