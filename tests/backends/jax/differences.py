"""Finite differences on NumPy, as the truth for derivatives on JAX."""

import jax
import numpy as np
from hypothesis import settings

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import SU2, U1, Fibonacci, SU2Sector, fZ2

tenet.enable_jax()

# Tall, wide and square blocks, as far as the symmetry has sectors for them.
SHAPES = {
    U1: {0: (6, 4), 1: (4, 5), -1: (4, 4)},
    fZ2: {0: (4, 4), 1: (7, 4)},
    SU2: {SU2Sector(0): (4, 6), SU2Sector(1): (4, 4), SU2Sector(2): (5, 4)},
    Fibonacci: {0: (5, 4), 1: (4, 6)},
}
SPECTRA = {
    "generic": [3, 2, 1.2, 0.5],
    "kept pair": [2, 2, 1, 0.5],
    "both pairs": [2, 2, 1, 1],
    **{
        f"gap 1e-{k}": [2 + 2 * 10.0**-k, 2, 1, 1 - 10.0**-k]
        for k in (4, 6, 7, 8, 9, 10, 12, 14)
    },
    "decaying": [1, 0.3, 1e-4, 1e-9],
}


QUICK = settings().derandomize


def jit(f):
    """A quick run is mostly compiling, so it takes XLA's quicker way."""
    quicker = QUICK and jax.__version_info__ < (0, 11)
    options = {"xla_cpu_use_fusion_emitters": False} if quicker else None
    return jax.jit(f, compiler_options=options)


def isometry(rng, rows, cols, dtype):
    a = rng.normal(size=(rows, cols, 2)) @ [1, 1j if dtype is complex else 0]
    return np.linalg.qr(a)[0]


def with_spectrum(provider, values, dtype, hermitian=False):
    """A map in which every block has these singular values, or eigenvalues."""
    rng, blocks = np.random.default_rng(0), {}
    for c, (m, n) in SHAPES[provider].items():
        u = isometry(rng, 4 if hermitian else m, 4, dtype)
        v = u if hermitian else isometry(rng, n, 4, dtype)
        blocks[c] = u * values @ v.conj().T
    legs = [
        Leg(
            GradedSpace.new(
                provider, {c: b.shape[end] for c, b in blocks.items()}
            ),
            side,
        )
        for end, side in enumerate((OUT, IN))
    ]
    return tenet.from_matrices(legs, blocks)


def bond_of(provider, rank):
    return GradedSpace.new(provider, dict.fromkeys(SHAPES[provider], rank))


def probe(t):
    """A fixed linear function that sees every entry."""
    return tenet.inner(SymmetricTensor.random(t.structure, 7, t.dtype), t).real


def direction(t, seed=1):
    d = SymmetricTensor.random(t.structure, seed, t.dtype)
    return d / tenet.norm(d)


def central(f, t, d, step=1e-3):
    """The derivative of f along d, to fourth order in the step."""
    near, far = (
        np.subtract(f(t + k * step * d), f(t - k * step * d)) for k in (1, 2)
    )
    return (8 * near - far) / (12 * step)


def both_modes(f):
    """Forward and reverse derivatives of a function with a list of values."""

    def vector(t):
        return jax.numpy.stack(f(t))

    @jit
    def derivatives(t, d):
        values, pull = jax.vjp(vector, t)
        rows = jax.vmap(pull)(jax.numpy.eye(len(values), dtype=values.dtype))
        (stored,) = jax.tree.leaves(rows)
        return jax.jvp(vector, (t,), (d,))[1], (stored @ d.data).real

    return derivatives


def assert_derivatives(f, derivatives, t, d, tolerance=1e-6, label=""):
    truth = central(f, t.astype(np.result_type(t.dtype, float)), d)
    for found in derivatives(t, d):
        np.testing.assert_allclose(found, truth, tolerance, err_msg=label)


def sweep(f, provider, dtype, spectra, hermitian=False):
    derivatives = both_modes(f)
    for name, values in spectra.items():
        t = with_spectrum(provider, values, dtype, hermitian)
        d = direction(t)
        for scale in 1e-9, 1.0, 1e9:
            assert_derivatives(
                f, derivatives, scale * t, scale * d, label=name
            )
