import functools
import pickle
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tenet
from book.validation.compare import TOLERANCE, cases_of, compare
from book.validation.records import read
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, adjoint, linalg
from tenet.symmetry import SU2, U1
from tests.backends.jax.differences import (
    SPECTRA,
    bond_of,
    central,
    direction,
    probe,
    with_spectrum,
)
from tests.examples import (
    ROOT,
    assert_close,
    matrix_map,
    rounding,
    splits,
    square_maps,
)

CASES = list(cases_of(read()))

# Compiling is slow, so most cases take the route of concrete arrays.
COMPILED = {"SU2-dense-4", "fZ2xU1-tree-4", "Fibonacci-tree-2"}


def worst(case):
    return max(map(max, compare(*case[1:], path="jax").values()))


def test_tensorkit_data():
    for case in CASES[3::8]:
        assert worst(case) < TOLERANCE, case[0]


@pytest.mark.parametrize("label", sorted(COMPILED))
def test_tensorkit_data_compiled(label, compiled):
    *head, record = next(case for case in CASES if case[0] == label)
    some = record | {
        "partitions": record["partitions"][:: len(record["partitions"]) - 1]
    }
    assert worst((*head, some)) < TOLERANCE


def assert_jit_agrees(f, t):
    for traced, plain in zip(jax.jit(f)(t), f(t), strict=True):
        # Under a trace, a spectrum has the type of its tensor.
        assert traced.dtype == np.promote_types(plain.dtype, t.dtype)
        assert traced.backend == "jax"
        assert traced.legs == plain.legs
        assert_close(traced.to_backend("numpy"), plain, 5 * rounding(t))


@settings(max_examples=15)
@given(splits())
def test_jit_of_any_map(split):
    t, axes = split

    def f(t):
        u, s, vh = linalg.svd(t, axes)
        (q, r), (ell, p) = linalg.qr(t, axes), linalg.lq(t, axes)
        return (
            s,
            u @ s @ vh,
            q,
            r,
            ell,
            p,
            linalg.polar(t, axes)[1],
            adjoint(t),
        )

    assert_jit_agrees(f, t)


@settings(max_examples=8)
@given(square_maps())
def test_jit_of_square_maps(t):
    def f(t):
        w, v = linalg.eigh(t + tenet.dagger(t))
        x, y = linalg.eig(t)
        return (
            w,
            v @ w @ adjoint(v),
            linalg.expm(t, alpha=0.5j),
            t @ y
            - y @ x
            + 100
            * tenet.from_matrices(
                y.legs, tenet.to_matrices(tenet.identity(y.domain))
            ),
        )

    assert_jit_agrees(f, t)


@pytest.mark.parametrize("dtype", [float, complex])
def test_jit_makes_the_same_choice_of_signs(dtype):
    shapes = (3, 5), (9, 4), (70, 70), (90, 31)
    t = direction(
        matrix_map(dict(enumerate(map(np.zeros, shapes)))).astype(dtype)
    )
    for x, y in zip(jax.jit(linalg.svd)(t), linalg.svd(t)):
        assert tenet.allclose(x, y)


def test_blockless_tensors():
    spaces = GradedSpace.new(U1, {0: 2}), GradedSpace.new(U1, {1: 3})
    t = SymmetricTensor.zeros([Leg(spaces[0], OUT), Leg(spaces[1], IN)])

    def f(t):
        return (
            *linalg.svd(t),
            *linalg.qr(t),
            *linalg.polar(t),
            linalg.left_null(t),
            t.transpose(),
        )

    assert_jit_agrees(f, t)
    assert jax.grad(tenet.norm)(t).data.size == 0


@pytest.mark.parametrize(
    "function",
    [linalg.select_bond, linalg.svd_truncated, linalg.eigh_truncated],
)
def test_decisions_refuse_every_trace(function):
    t = matrix_map({0: np.diag([3.0, 1])}).to_backend("jax")

    def f(t):
        function(t, max_bond=1)

    batch = jax.tree.map(lambda x: x[None], t)
    for call in (
        lambda: jax.jit(f)(t),
        lambda: jax.grad(f)(t),
        lambda: jax.vmap(f)(batch),
        lambda: jax.jvp(f, (t,), (t,)),
    ):
        with pytest.raises(
            tenet.StructureChangingError, match=r"(?s)select_bond.*bond=bond"
        ):
            call()
    assert linalg.svd_truncated(t, max_bond=1)[0].backend == "jax"


def test_no_cache_holds_a_tracer():
    t = with_spectrum(SU2, SPECTRA["generic"], complex).to_backend("jax")

    def f(x):
        u, s, vh = linalg.svd(t, ((1,), (0,)))
        w = linalg.eigh(adjoint(t) @ t)[0]
        return (
            x * tenet.norm(u @ s @ vh)
            + tenet.norm(linalg.expm(w))
            + t.to_dense().sum()
        )

    with jax.checking_leaks():
        inside = jax.jit(f)(2.0)
    assert np.isclose(inside, f(2.0))
    assert pickle.loads(pickle.dumps(t)) == t


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_the_values_of_a_complex_tensor_are_real_outside_a_trace(backend):
    t = with_spectrum(U1, SPECTRA["generic"], complex).to_backend(backend)
    s = linalg.svd(t)[1]
    for x in s, s @ s, tenet.dagger(s) / 2 + s, -s, s.transpose():
        assert x.dtype == x.data.dtype == x.to_dense().dtype == float
    assert (1j * s).dtype == s.astype(complex).dtype == complex
    assert s.astype(np.float32).dtype == np.float32
    assert tenet.trace(linalg.expm(s, alpha=-1.0)).dtype == float
    traced = jax.jit(linalg.svd)(t)[1]
    assert traced.dtype == complex and not traced.data.imag.any()


@pytest.mark.parametrize("backend", ["numpy", "jax"])
def test_a_complex_run_goes_on_in_a_loop(backend):
    h = with_spectrum(U1, SPECTRA["generic"], complex, hermitian=True)

    def step(state, eigh):
        c, v = state
        c, v = eigh(h + v @ linalg.sqrtm(c) @ adjoint(v))
        return c / tenet.norm(c), v

    c, v = linalg.eigh_truncated(h, max_bond=6)
    truth = c, v = step((c, v), lambda m: linalg.eigh_truncated(m, max_bond=6))
    eigh = functools.partial(linalg.eigh, bond=c.legs[0].space)
    for _ in range(3):
        truth = step(truth, eigh)
    # What a checkpoint gives back has only its real values.
    loaded = SymmetricTensor(c.legs, c.data).astype(complex)
    for start in c, linalg.sqrtm(c @ c), loaded:
        state = start.to_backend(backend), v.to_backend(backend)
        found, _ = jax.lax.fori_loop(0, 3, lambda _, x: step(x, eigh), state)
        assert_close(found, truth[0], 1e-12)


def loss(t):
    u, s, vh = linalg.svd(t, bond=bond_of(SU2, 2))
    return probe(u @ s @ vh) + probe(linalg.expm(adjoint(t) @ t, alpha=-0.1))


def batch_of_eight():
    tensors = [
        with_spectrum(SU2, values, float) for values in SPECTRA.values()
    ]
    return tensors[:8], jax.tree.map(lambda *x: np.stack(x), *tensors[:8])


@pytest.mark.parametrize("explicit", [False, True])
def test_a_batch_across_devices(explicit):
    tensors, batch = batch_of_eight()
    mesh = (
        jax.make_mesh((4,), ("batch",))
        if explicit
        else Mesh(jax.devices(), "batch")
    )
    sharding = NamedSharding(mesh, PartitionSpec("batch"))
    with jax.set_mesh(mesh):
        step = jax.jit(jax.vmap(jax.value_and_grad(loss)))
        values, gradients = step(jax.device_put(batch, sharding))
    (leaf,) = jax.tree.leaves(gradients)
    assert {shard.data.shape[0] for shard in leaf.addressable_shards} == {2}
    assert np.allclose(values, [loss(t) for t in tensors])
    assert np.allclose(
        np.asarray(leaf)[5], jax.jit(jax.grad(loss))(tensors[5]).data
    )
    with pytest.raises(ValueError, match="batch"):
        tenet.norm(gradients)


def test_a_sharded_batch_of_qrs():
    tensors, batch = batch_of_eight()
    slope = jax.grad(lambda t: probe(linalg.qr(t)[0]))
    sharding = NamedSharding(
        Mesh(jax.devices(), "batch"), PartitionSpec("batch")
    )
    step = jax.jit(jax.vmap(slope))
    (leaf,) = jax.tree.leaves(step(jax.device_put(batch, sharding)))
    assert {shard.data.shape[0] for shard in leaf.addressable_shards} == {2}
    d = direction(tensors[0])
    truth = central(lambda t: probe(linalg.qr(t)[0]), tensors[0], d)
    assert np.isclose(np.asarray(leaf)[0] @ d.data, truth, rtol=1e-6)


def test_a_batch_across_two_processes():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    module = "tests.backends.jax.two_processes"
    processes = [
        subprocess.Popen(
            [sys.executable, "-m", module, str(port), rank],
            cwd=ROOT,
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in "01"
    ]
    try:
        outputs = [
            process.communicate(timeout=120)[0] for process in processes
        ]
    finally:
        for process in processes:
            process.kill()
    assert all("agrees with NumPy" in output for output in outputs)


def test_types_inside_jit():
    t = matrix_map({0: [[1, 2], [3, 4]]}).astype(np.float32).to_backend("jax")
    assert jax.jit(lambda x: x * t.astype(complex))(1.0).dtype == complex
    assert (
        jax.jit(lambda x: linalg.expm(x * t, alpha=x))(0.1).dtype == np.float32
    )
    singular = matrix_map({0: [[1, 3], [3, 9]]})
    assert np.isnan(
        jax.jit(lambda t: linalg.matrix_power(t, -0.5))(singular).data
    ).all()
