"""Strategies for the matrices that real runs produce."""

import numpy as np
from hypothesis import strategies as st

from tenet import SymmetricTensor
from tenet.symmetry import SU2, SU2Sector
from tests.examples import matrix_map

# Tall, square and wide; the small ones share a sheet under JAX.
OBLONG = (12, 7), (9, 9), (5, 8), (3, 2), (2, 2)
SQUARE = (10, 10), (6, 6), (3, 3), (1, 1)
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)


def gaussian(rng, shape, dtype):
    parts = rng.normal(size=(*shape, 2))
    return parts @ [1, 1j] if np.dtype(dtype).kind == "c" else parts[..., 0]


def isometry(rng, rows, cols, dtype):
    return np.linalg.qr(gaussian(rng, (rows, cols), dtype))[0]


@st.composite
def spectra(draw, count, decades=20.0, zeros=True):
    """Values from 1 downwards: graded, in clusters or plateaus, and zeros."""
    run = draw(st.sampled_from([1, 1, 2, 3, count]))
    levels = np.arange(count) // run
    values = 10 ** (-draw(st.floats(0, decades)) * levels / (levels[-1] or 1))
    if draw(st.booleans()):  # one step, as from a state to its noise
        values = np.where(levels <= draw(st.integers(0, count)), 1, values[-1])
    gap = draw(st.just(0) | st.floats(1, 16).map(lambda x: 10**-x))
    values = values * (1 - gap / count * np.arange(count))
    if zeros:
        values[draw(st.just(count) | st.integers(0, count)) :] = 0
    return values


@st.composite
def factors(draw, shape, dtype, hermitian=False, **options):
    """u, s and v; the bases are generic, or exact and sparse."""
    rng, count = draw(SEEDS), min(shape)
    s = draw(spectra(count, **options))
    if draw(st.integers(0, 4)):
        u, v = (isometry(rng, n, count, dtype) for n in shape)
    else:
        u, v = (rng.permutation(np.eye(n))[:, :count] for n in shape)
    if hermitian:
        v = u * rng.choice([1, draw(st.sampled_from([1, -1]))], count)
    return u, s, v


def product(u, s, v):
    return u * s @ v.conj().T


@st.composite
def blocks(draw, shapes, dtype, hermitian=False):
    """Any `matrices`, of which all but the first may be mere tails."""
    tail = st.just(0) | st.floats(0, 18)
    first, *others = [draw(matrices(x, dtype, hermitian)) for x in shapes]
    found = [first, *(a * 10 ** -draw(tail) for a in others)]
    largest = max(np.linalg.norm(a, 2) for a in found)
    return [a / (largest or 1) for a in found]


@st.composite
def matrices(draw, shape, dtype, hermitian=False):
    """Any spectrum, perhaps padded with zeros or with dependent columns."""
    kind = draw(st.sampled_from(["plain", "plain", "padded", "dependent"]))
    rng = draw(SEEDS)
    if kind == "padded":
        rows, cols = (draw(st.integers(1, n)) for n in shape)
        small = (rows, rows) if hermitian else (rows, cols)
        order = rng.permutation if draw(st.booleans()) else np.arange
        where = [order(n)[:k] for n, k in zip(shape, small)]
        a = np.zeros(shape, np.result_type(dtype, float))
        a[np.ix_(where[0], where[not hermitian])] = product(
            *draw(factors(small, dtype, hermitian))
        )
        return a
    a = product(*draw(factors(shape, dtype, hermitian)))
    if kind == "dependent":
        mix = np.eye(shape[1])
        for j in rng.integers(shape[1], size=draw(st.integers(1, 3))):
            mix[:, j] = mix[:, rng.integers(j + 1)] * rng.choice([0, 1, -0.3])
        a = mix.T @ a @ mix if hermitian else a @ mix
    return a


@st.composite
def non_normal(draw, size, dtype):
    """Eigenvalues near 1, in clusters, with nearly parallel eigenvectors."""
    rng, values = draw(SEEDS), draw(spectra(size, 0.5, zeros=False))
    above = np.triu(gaussian(rng, (size, size), dtype), 1) / size
    a = np.diag(values) + draw(st.sampled_from([1e-9, 1e-3, 0.5])) * above
    if draw(st.booleans()):
        basis = isometry(rng, size, size, dtype)
        a = basis @ a @ basis.conj().T
    return a


def as_map(blocks, dtype):
    """An SU(2) map with these blocks."""
    blocks = {SU2Sector(two_j): a for two_j, a in enumerate(blocks)}
    t = matrix_map(blocks, SU2)
    return SymmetricTensor(t.legs, t.data.astype(dtype))


def maps(shapes, dtype, **options):
    """Maps with any `blocks`."""
    return blocks(shapes, dtype, **options).map(lambda x: as_map(x, dtype))
