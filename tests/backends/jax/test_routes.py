"""A compiled SVD or eigh runs JAX's LAPACK or tenet's: both must be right."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jax import export

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, adjoint, linalg
from tenet.blocks.stacks import arrange
from tenet.symmetry import U1
from tests.backends.jax.differences import central, direction, probe
from tests.examples import assert_close, matrix_map

# Tall, wide and square blocks, several of which share a sheet.
ROWS, COLS = (
    GradedSpace.new(U1, dict(enumerate(sizes)))
    for sizes in ([33, 9, 4, 6, 1, 5], [30, 12, 4, 3, 2, 5])
)
BOND = GradedSpace.new(U1, {0: 11, 1: 9, 2: 2, 5: 3})


def example(seed, dtype=float):
    return SymmetricTensor.random([Leg(ROWS, OUT), Leg(COLS, IN)], seed, dtype)


def loss(t):
    u, s, vh = linalg.svd(t, bond=BOND)
    w, v = linalg.eigh(adjoint(t) @ t, bond=BOND)
    return probe(u @ s @ vh) + probe(v @ w @ adjoint(v))


def calls_python(lowered):
    return "callback" in lowered.as_text()


@pytest.mark.parametrize("dtype", [float, complex])
def test_values_and_gradients_of_a_batch(route, dtype):
    tensors = [example(seed, dtype) for seed in range(3)]
    leaves = np.stack([t.data for t in tensors])
    leaves[1, 7] = np.inf
    tenet.enable_jax()
    batch = jax.tree.unflatten(jax.tree.structure(tensors[0]), [leaves])
    lowered = jax.jit(jax.vmap(jax.value_and_grad(loss))).lower(batch)
    assert calls_python(lowered) == (route == "by_numpy")
    values, gradients = lowered.compile()(batch)
    assert np.isnan(values[1])
    for i in 0, 2:
        t, d = tensors[i], direction(tensors[i])
        slope = (np.asarray(jax.tree.leaves(gradients)[0][i]) @ d.data).real
        assert np.isclose(values[i], loss(t), rtol=1e-11)
        assert np.isclose(slope, central(loss, t, d), rtol=1e-6)


def test_a_batch_has_the_signs_of_its_members():
    tensors = [example(seed).to_backend("jax") for seed in range(12)]
    batch = jax.tree.map(lambda *x: np.stack(x), *tensors)
    (leaves,) = jax.tree.leaves(jax.jit(jax.vmap(linalg.svd))(batch)[0])
    assert np.allclose(leaves[5], linalg.svd(tensors[5])[0].data)


def test_an_empty_batch(route):
    def f(t):
        return (
            loss(t)
            + probe(linalg.expm(adjoint(t) @ t))
            + probe(linalg.qr(t)[0])
        )

    batch = jax.tree.map(lambda x: x[None][:0], example(0).to_backend("jax"))
    (leaves,) = jax.tree.leaves(jax.jit(jax.vmap(jax.grad(f)))(batch))
    assert leaves.shape == (0, example(0).data.size)


@pytest.mark.parametrize("dtype", [float, complex])
def test_second_derivatives_of_a_batch_of_qrs(dtype):
    v = GradedSpace.new(U1, {0: 17, 1: 17})  # enough for a loop over matrices
    t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], 0, dtype)
    d = direction(t)

    def f(t):
        return probe(linalg.qr(t, positive=True)[0])

    steps, along = np.array([0.0, 0.01]), jax.grad(lambda x: f(t + x * d))
    slopes, bends = jax.jit(jax.vmap(jax.value_and_grad(along)))(steps)
    for x, slope, bend in zip(steps, slopes, bends):
        here = t + float(x) * d
        assert np.isclose(slope, central(f, here, d), rtol=1e-6)
        truth = central(lambda y: central(f, y, d), here, d)
        assert np.isclose(bend, truth, rtol=1e-6)


def test_a_second_derivative_through_scan(route):
    t = matrix_map({0: [[3.0, 1], [0, 2], [1, 1]]}).to_backend("jax")

    def cubes(x):
        def step(total, _):
            s = linalg.svd(x * total * t)[1]
            return tenet.trace(s @ s @ s), None

        return jax.lax.scan(step, 1.0, length=1)[0]

    second = jax.jit(jax.grad(jax.grad(cubes)))(2.0)
    assert np.isclose(second, 12 * (linalg.svdvals(t).data ** 3).sum())


def test_blocks_on_one_sheet_keep_their_own_scale():
    rng = np.random.default_rng(0)
    a, b, c = (rng.normal(size=(n, n)) for n in (6, 3, 3))

    def isometry(t):
        return probe(linalg.polar(t)[0])

    gradient = jax.jit(jax.grad(isometry))
    plain, graded = (
        gradient(matrix_map({0: a, 1: b, 2: x * c}).to_backend("jax"))
        for x in (1, 1e-30)
    )
    (stack,) = arrange([(n, n, n) for n in (6, 3, 3)])
    assert stack.sheets.tolist() == [0, 1, 1]
    assert np.allclose(plain.data[:-9], graded.data[:-9])
    assert np.allclose(plain.data[-9:], 1e-30 * graded.data[-9:])


def test_programs_that_leave_the_process_do_not_call_python(tmp_path):
    t = example(0).to_backend("jax")
    (leaf,), tree = jax.tree.flatten(t)

    def rebuilt(leaf):
        u, s, vh = linalg.svd(tree.unflatten([leaf]))
        return (u @ s @ vh).data

    assert calls_python(jax.jit(rebuilt).lower(leaf))
    exported = export.export(jax.jit(rebuilt))(leaf)
    assert_close(tree.unflatten([exported.call(leaf)]), t)
    jax.clear_caches()
    jax.config.update("jax_compilation_cache_dir", str(tmp_path))
    try:
        assert not calls_python(jax.jit(rebuilt).lower(leaf))
    finally:
        jax.config.update("jax_compilation_cache_dir", None)
        jax.clear_caches()


@given(st.lists(st.tuples(*[st.integers(0, 70)] * 3), max_size=25))
def test_every_block_has_a_place_of_its_own(extents):
    stacks = arrange(extents)
    placed = sorted(i for stack in stacks for i in stack.members)
    assert placed == [i for i, x in enumerate(extents) if min(x)]
    for members, sheets, corners in stacks:
        for axis in range(3):
            lines = [
                (sheet, corner[axis] + k)
                for i, sheet, corner in zip(members, sheets, corners)
                for k in range(extents[i][axis])
            ]
            assert len(set(lines)) == len(lines)
