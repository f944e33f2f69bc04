"""Derivatives on the spectra of real runs, against closed forms.

Each family has several functions of a map, and for each the derivative
of one block along a direction, found without any factorization of ours.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import tenet
from tenet import GradedSpace, dagger, linalg
from tenet.symmetry import SU2, SU2Sector
from tests import spectra
from tests.backends.jax.differences import QUICK, jit
from tests.examples import DTYPES
from tests.spectra import OBLONG, SEEDS, SQUARE, as_map, gaussian, product

tenet.enable_jax()
# Compiling takes most of a quick run, which therefore has half of the types.
each_dtype = pytest.mark.parametrize("dtype", DTYPES[1:3] if QUICK else DTYPES)


def tolerance(dtype):
    return 1e-6 if np.finfo(dtype).bits == 64 else 1e-3


def resolved_decades(dtype):
    """The decay over which rounding leaves 1/σ right to the tolerance."""
    return 8.0 if np.finfo(dtype).bits == 64 else 2.5


def herm(a):
    return a.conj().T


@functools.cache
def compiled(functions):
    """Each function's derivative along d, and a weighted gradient."""

    def derivatives(t, d, noise):
        def flat(t):
            return [x.data for x in functions(t)]

        outputs, pull = jax.vjp(flat, t)
        picks = np.eye(len(outputs), dtype=t.dtype)
        weights = [
            jnp.outer(p, noise[: x.size]) for p, x in zip(picks, outputs)
        ]
        (gradients,) = jax.tree.leaves(jax.vmap(pull)(weights))
        return jax.jvp(flat, (t,), (d,))[1], gradients

    return jit(derivatives)


def errors(functions, dtype, blocks, directions, truths, rng):
    """The errors of both modes; `truths` has a list of matrices per block.

    They are relative to the derivative, or to the direction if that is
    larger: the maps and the functions are all of order 1.
    """
    t, d = (as_map(x, dtype) for x in (blocks, directions))
    noise = gaussian(rng, (1000,), dtype).astype(dtype)
    tangents, gradients = compiled(functions)(t, d, noise)
    for tangent, gradient, truth in zip(tangents, gradients, zip(*truths)):
        exact = np.concatenate(truth, axis=None)
        size = max(np.linalg.norm(exact), np.linalg.norm(d.data), 1)
        # A sum with random weights of order 1 is as large as a norm.
        slope = np.asarray(gradient, complex) @ d.data
        yield (
            np.linalg.norm(np.asarray(tangent) - exact) / size,
            abs((slope - noise[: exact.size] @ exact).real) / size,
        )


def check(functions, dtype, *case, forward=True):
    found = np.array(list(errors(functions, dtype, *case)))
    assert (found[:, 0 if forward else 1 :] <= tolerance(dtype)).all(), found


def any_directions(rng, shapes, dtype, hermitian=False):
    found = [gaussian(rng, shape, dtype) for shape in shapes]
    return [x + herm(x) for x in found] if hermitian else found


def rank_keeping(rng, a, dtype):
    m, n = a.shape
    return gaussian(rng, (m, m), dtype) @ a + a @ gaussian(rng, (n, n), dtype)


def any_factors(shapes, dtype, **options):
    return st.tuples(*[spectra.factors(x, dtype, **options) for x in shapes])


def through_eigh(t):
    w, v = linalg.eigh(t)
    return [
        v @ w @ dagger(v),
        v @ linalg.expm(w) @ dagger(v),
        v @ linalg.funm(w, jnp.exp) @ dagger(v),
        linalg.funm(t, lambda x: jnp.exp(x) - 1),
    ]


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_eigh_and_funm(dtype, data, rng):
    blocks = data.draw(spectra.blocks(SQUARE, dtype, hermitian=True))
    directions = any_directions(rng, SQUARE, dtype, hermitian=True)
    truths = [
        [d] + [scipy.linalg.expm_frechet(a, d)[1]] * 3
        for a, d in zip(blocks, directions)
    ]
    check(through_eigh, dtype, blocks, directions, truths, rng)


def smooth_truths(a, d):
    """The derivatives of a, exp(-a† a) and a exp(-a† a)."""
    value, change = scipy.linalg.expm_frechet(
        -herm(a) @ a, -herm(d) @ a - herm(a) @ d
    )
    return d, change, d @ value + a @ change


def through_svd(t):
    u, s, vh = linalg.svd(t)
    x, y, z = linalg.svd(t, fix_phases=True)
    damped, root = linalg.expm(-s @ s), linalg.sqrtm(s)
    return [
        u @ s @ vh,
        (u @ root) @ (root @ vh),
        x @ y @ z,
        dagger(vh) @ linalg.funm(s, lambda x: jnp.expm1(-x * x)) @ vh,
        u @ s @ damped @ vh,
    ]


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_svd(dtype, data, rng):
    blocks = data.draw(spectra.blocks(OBLONG, dtype))
    directions = any_directions(rng, OBLONG, dtype)
    truths = [[d, d, *smooth_truths(a, d)] for a, d in zip(blocks, directions)]
    check(through_svd, dtype, blocks, directions, truths, rng)


def by_hand(t):
    u, s, vh = linalg.svd(t)
    blocks = tenet.to_matrices(s).items()
    diagonal = {c: jnp.diag(b.diagonal().real) for c, b in blocks}
    return [u @ tenet.from_matrices(s.legs, diagonal) @ vh]


@st.composite
def distinct_factors(draw, shape, dtype):
    """Values that decay to rounding, in pairs that rounding can tell apart."""
    u, _, v = draw(spectra.factors(shape, dtype))
    digits, index = np.finfo(dtype).precision, np.arange(min(shape))
    decay = np.geomspace(1, 10 ** -draw(st.floats(1, digits + 1)), len(index))
    # The error is the rounding of the largest value over the smallest gap.
    gap = 10 ** -draw(st.floats(1, resolved_decades(dtype)))
    return u, np.where(index == 1, 1 - gap, decay), v


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_factors_recombined_by_hand(dtype, data, rng):
    blocks = [product(*data.draw(distinct_factors(x, dtype))) for x in OBLONG]
    directions = any_directions(rng, OBLONG, dtype)
    truths = [[d] for d in directions]
    check(by_hand, dtype, blocks, directions, truths, rng, forward=False)


RANKS = 3, 4, 2, 1, 1


def truncated(t):
    sectors = map(SU2Sector, range(len(RANKS)))
    u, s, vh = linalg.svd(t, bond=GradedSpace.new(SU2, zip(sectors, RANKS)))
    return [u @ dagger(u), u @ s @ vh]


def truncation_truths(a, d, rank):
    """The projector of a a† moves as a Sylvester equation says."""
    w, v = np.linalg.eigh(a @ herm(a))
    kept, rest = v[:, -rank:], v[:, :-rank]
    coupling = herm(rest) @ (d @ herm(a) + a @ herm(d)) @ kept
    half = rest @ (coupling / (w[-rank:] - w[:-rank, None])) @ herm(kept)
    change = half + herm(half)
    return change, change @ a + kept @ herm(kept) @ d


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_truncation_at_a_gap(dtype, data, rng):
    blocks = []
    for (u, tail, v), rank in zip(
        data.draw(any_factors(OBLONG, dtype)), RANKS
    ):
        head = data.draw(spectra.spectra(rank, 1, zeros=False))
        s = np.append(head, 0.9 * head[-1] * tail[:-rank])
        blocks.append(product(u, s, v))
    directions = any_directions(rng, OBLONG, dtype)
    truths = list(map(truncation_truths, blocks, directions, RANKS))
    check(truncated, dtype, blocks, directions, truths, rng)


def through_square_svd(t):
    u, s, vh = linalg.svd(t)
    damped = linalg.expm(-s @ s)
    return [dagger(vh) @ damped @ vh, u @ damped @ dagger(u) @ t]


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_svd_with_functions_that_do_not_vanish_at_zero(dtype, data, rng):
    blocks = data.draw(spectra.blocks(SQUARE, dtype))
    directions = any_directions(rng, SQUARE, dtype)
    truths = [smooth_truths(a, d)[1:] for a, d in zip(blocks, directions)]
    check(through_square_svd, dtype, blocks, directions, truths, rng)


def through_qr(t):
    q, r = linalg.qr(t)
    ell, p = linalg.lq(t, positive=True)
    return [
        q @ r,
        ell @ p,
        linalg.expm(-dagger(r) @ r),
        q @ linalg.expm(-r @ dagger(r)) @ r,
    ]


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_qr_along_directions_that_keep_the_rank(dtype, data, rng):
    blocks = data.draw(spectra.blocks(OBLONG, dtype))
    directions = [rank_keeping(rng, a, dtype) for a in blocks]
    truths = [[d, *smooth_truths(a, d)] for a, d in zip(blocks, directions)]
    check(through_qr, dtype, blocks, directions, truths, rng)


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_qr_along_any_direction(dtype, data, rng):
    """Zeros are free to grow, unless a tall block has them out of turn."""
    blocks = list(data.draw(spectra.blocks(OBLONG, dtype)))
    for i, (m, n) in enumerate(OBLONG):
        if m != n:
            u, v = (spectra.isometry(rng, x, min(m, n), dtype) for x in (m, n))
            blocks[i] = product(u, data.draw(spectra.spectra(min(m, n))), v)
    directions = any_directions(rng, OBLONG, dtype)
    truths = [[d, *smooth_truths(a, d)] for a, d in zip(blocks, directions)]
    check(through_qr, dtype, blocks, directions, truths, rng)


def without_a_basis(t):
    (w, p), right = linalg.polar(t), linalg.polar(t, side="right")[1]
    rtol = float(np.finfo(t.dtype).eps) * 100
    null = linalg.left_null(t)
    return [
        w @ p,
        p,
        right,
        w @ (linalg.pinv(t, rtol=rtol) @ t),
        null @ dagger(null) @ t,
    ]


def polar_truths(u, s, v, d):
    """P² = A†A, differentiated in the basis that the matrix was made from."""
    a = product(u, s, v)
    u, s, v = u[:, s > 0], s[s > 0], v[:, s > 0]

    def root(basis, change):
        full = np.hstack([basis, scipy.linalg.null_space(herm(basis))])
        values = np.pad(s, (0, len(full) - len(s)))
        sums = values + values[:, None]
        inside = herm(full) @ (change + herm(change)) @ full
        return full @ (inside / np.where(sums, sums, np.inf)) @ herm(full)

    inside, sums = herm(u) @ d @ v, s + s[:, None]
    isometry = (
        u @ ((inside - herm(inside)) / sums) @ herm(v)
        + (d @ v - u @ inside) / s @ herm(v)
        + u / s @ (herm(u) @ d - inside @ herm(v))
    )
    return d, root(v, herm(a) @ d), root(u, a @ herm(d)), isometry, 0 * a


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_polar_pinv_and_null_spaces_at_any_rank(dtype, data, rng):
    # Passing through the pseudo-inverse and back squares the condition.
    decades = resolved_decades(dtype) / 2
    found = data.draw(any_factors(OBLONG, dtype, decades=decades))
    blocks = [product(*x) for x in found]
    directions = [rank_keeping(rng, a, dtype) for a in blocks]
    truths = [polar_truths(*x, d) for x, d in zip(found, directions)]
    check(without_a_basis, dtype, blocks, directions, truths, rng)


def polar_factors(t):
    w, p = linalg.polar(t)
    return [w @ p, p, linalg.polar(t, side="right")[1], w]


@each_dtype
@given(data=st.data(), rng=SEEDS)
def test_polar_of_full_rank(dtype, data, rng):
    decades = resolved_decades(dtype)
    found = data.draw(any_factors(OBLONG, dtype, decades=decades, zeros=False))
    directions = any_directions(rng, OBLONG, dtype)
    truths = [polar_truths(*x, d)[:4] for x, d in zip(found, directions)]
    blocks = [product(*x) for x in found]
    check(polar_factors, dtype, blocks, directions, truths, rng)


def functions(t):
    return [
        linalg.sqrtm(t),
        linalg.logm(t),
        linalg.matrix_power(t, -0.7),
        linalg.expm(t),
    ]


def function_truths(a, d):
    """The logarithm's derivative undoes that of the exponential."""
    log, n = scipy.linalg.logm(a), len(a)
    units = np.eye(n * n).reshape(-1, n, n)
    forward = [scipy.linalg.expm_frechet(log, x)[1].ravel() for x in units]
    change = np.linalg.solve(np.transpose(forward), d.ravel()).reshape(n, n)
    root, power = (
        scipy.linalg.expm_frechet(p * log, p * change)[1] for p in (0.5, -0.7)
    )
    return root, change, power, scipy.linalg.expm_frechet(a, d)[1]


@each_dtype
@given(data=st.data(), rng=SEEDS, hermitian=st.booleans())
def test_matrix_functions(dtype, data, rng, hermitian):
    shapes = SQUARE[1:]
    if hermitian:
        options = {"decades": resolved_decades(dtype), "zeros": False}
        found = data.draw(any_factors(shapes, dtype, **options))
        blocks = [product(u, s, u) for u, s, _ in found]
    else:
        blocks = [data.draw(spectra.non_normal(n, dtype)) for n, _ in shapes]
    directions = any_directions(rng, shapes, dtype)
    truths = list(map(function_truths, blocks, directions))
    check(functions, dtype, blocks, directions, truths, rng)


def roots(t):
    return [linalg.sqrtm(t), linalg.matrix_power(t, 0.3)]


@each_dtype
@given(data=st.data(), rng=SEEDS, skew=st.sampled_from([0, 0.1]))
def test_roots_of_singular_maps(dtype, data, rng, skew):
    """If the map moves by a commutator, so does any function of it."""
    blocks, directions, truths = [], [], []
    for u, s, _ in data.draw(any_factors(SQUARE[1:], dtype, decades=2)):
        x, change = (gaussian(rng, u.shape, dtype) for _ in "xy")
        basis = u + skew * np.triu(x, 1)
        a, *values = (
            basis * s**p @ np.linalg.inv(basis) for p in (1, 0.5, 0.3)
        )
        blocks.append(a)
        directions.append(change @ a - a @ change)
        truths.append([change @ f - f @ change for f in values])
    check(roots, dtype, blocks, directions, truths, rng)
