"""Other devices and other settings of JAX, mostly checked by lowering."""

import re
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, dagger, linalg
from tenet.backends.jax import drivers as jax_drivers
from tenet.symmetry import SU2, U1, SU2Sector, fZ2
from tests.backends.jax.differences import probe
from tests.examples import assert_close, assert_isometry, matrix_map

tenet.enable_jax()
SMALL, LARGE = (
    GradedSpace.new(SU2, {SU2Sector(0): m, SU2Sector(1): m}) for m in (2, 3)
)


def positive(t):
    return dagger(t) @ t


def product(*factors):
    return factors[0] @ product(*factors[1:]) if factors[1:] else factors[0]


def rebuilt(w, v):
    return v @ w @ dagger(v)


# Each takes a tall map to a tensor that does not depend on any gauge.
FUNCTIONS = {
    "svd": lambda t: product(*linalg.svd(t, fix_phases=True)),
    "eigh": lambda t: rebuilt(*linalg.eigh(positive(t), fix_phases=True)),
    "qr": lambda t: linalg.qr(t, positive=True)[0],
    "null": lambda t: positive(dagger(linalg.left_null(t))),
    "polar": lambda t: linalg.polar(t)[0],
    "pinv": linalg.pinv,
    "sqrtm": lambda t: linalg.sqrtm(positive(t)),
    "logm": lambda t: linalg.logm(positive(t)),
    "funm": lambda t: linalg.funm(positive(t), jnp.tanh),
    "expm": lambda t: linalg.expm(positive(t), alpha=-0.1j),
    "solving": lambda t: linalg.solve(
        linalg.cholesky(positive(t)), linalg.matrix_power(positive(t), -2)
    ),
    "eigvals": lambda t: t * tenet.norm(linalg.eigvals(positive(t))),
    "scalars": lambda t: (
        t
        * tenet.inner(t, t)
        * tenet.trace(positive(t))
        * linalg.cond(t)
        / linalg.rank(t)
        / tenet.norm(t)
    ),
    "dense": lambda t: tenet.from_dense(t.to_dense(), t.legs) - 1j * t,
    "vectors": lambda t: tenet.from_vector(tenet.to_vector(t), t),
    "blocks": lambda t: tenet.from_blocks(t.legs, tenet.to_blocks(t)),
    "moves": lambda t: tenet.einsum("ab,cb,cd->ad", t, tenet.adjoint(t), t),
}


def tall(dtype):
    return SymmetricTensor.random([Leg(LARGE, OUT), Leg(SMALL, IN)], 0, dtype)


def slope_of(name):
    return jax.jit(jax.value_and_grad(lambda t: probe(FUNCTIONS[name](t))))


def lowered(f, t, platform):
    return f.trace(t).lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize("name", FUNCTIONS)
def test_products_on_a_gpu_keep_their_digits(name):
    text = lowered(slope_of(name), tall(np.float32), "cuda")
    for line in re.findall(r".*stablehlo\.dot.*", text):
        assert "HIGHEST, HIGHEST" in line
    assert "lapack" not in text


@pytest.mark.parametrize(
    "name", ["svd", "eigh", "qr", "polar", "funm", "sqrtm"]
)
def test_lowering_for_a_tpu(name):
    assert "lapack" not in lowered(slope_of(name), tall(np.float32), "tpu")


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [np.float32, complex])
def test_strict_promotion(name, dtype):
    t = tall(dtype)
    expected = FUNCTIONS[name](t).to_backend("numpy")
    with (
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        found = FUNCTIONS[name](t.to_backend("jax")).to_backend("numpy")
        slope_of(name).lower(t)
    assert_close(found, expected, 1e-4)


def test_results_stay_on_their_device():
    device = jax.devices()[1]
    t = jax.device_put(tall(float).to_backend("jax"), device)
    bond = linalg.select_bond(t, max_bond=3).bond
    results = [
        *[f(t) for f in FUNCTIONS.values()],
        linalg.svd_truncated(t, max_bond=3),
        linalg.eigh_truncated(positive(t), max_bond=3),
        linalg.svd(t, bond=bond, method="randomized"),
        linalg.matrix_power(positive(t), 0),
        tenet.identity(LARGE) @ t,
        tenet.norm(t),
        tenet.inner(t, t),
        t.astype(np.float32),
    ]
    assert all(x.devices() == {device} for x in jax.tree.leaves(results))


def test_an_exported_program_takes_and_gives_tensors():
    space = GradedSpace.new(fZ2 * U1, {(0, 0): 30, (1, 1): 2})
    t = SymmetricTensor.random(
        [Leg(space, OUT, True), Leg(space, IN, True)], 0
    )
    stored = export.export(jax.jit(linalg.svd))(t).serialize()
    assert_close(product(*export.deserialize(stored).call(t)), t)


@pytest.mark.parametrize("portable", [False, True])
def test_the_second_driver_is_as_accurate_as_the_first(monkeypatch, portable):
    monkeypatch.setattr(jax_drivers, "retried", lambda _, slow, a: slow(a))
    t = SymmetricTensor.random(matrix_map({0: np.eye(60)}).legs, 0, complex)
    t = t + dagger(t)
    a = t.to_dense()[None]
    w, v = (x[0] for x in jax_drivers.eigh_stack(a, portable, by_size=False))
    u, s, vh = (x[0] for x in jax_drivers.svd_stack(a, portable))
    # Each of the n reflectors, on two sides, adds about one rounding.
    for found in v * w @ v.conj().T, u * s @ vh:
        assert_close(matrix_map({0: found}), t, 2 * 60 * np.finfo(float).eps)
    assert_isometry(matrix_map({0: v}))


def test_the_first_gradient_of_a_process_is_traced_once():
    code = """
import jax, tenet
traces = []
def f(t):
    traces.append(1)
    return tenet.norm(tenet.linalg.svd(t)[1])
tenet.enable_jax()
t = tenet.identity(tenet.GradedSpace.new(tenet.symmetry.U1, {0: 2}), "f")
g = jax.jit(jax.grad(f))
g(t), g(t)
print(len(traces))
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True)
    assert done.stdout == b"1\n", done.stderr
