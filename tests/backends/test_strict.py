"""A third backend, added from outside, on a device that NumPy cannot read."""

import inspect

import array_api_strict
import numpy as np
import pytest

import tenet
from tenet import SymmetricTensor, adjoint, dagger, linalg
from tenet.backends import LoopBackend
from tests import operations
from tests.backends.strict import DEVICE, StrictBackend
from tests.examples import matrix_map
from tests.operations import (
    OPERATIONS,
    PAIRS,
    SPACES,
    assert_same,
    disagreements,
    in_full,
    leaves,
    result_or_error,
    stored_diagonal,
)

BACKEND = StrictBackend()
tenet.backends.register(BACKEND)


def example(legs, kind, dtype):
    """A map with well separated singular values, and no negative spectrum."""
    size = tenet.identity(legs).blocks.array.size
    values = np.random.default_rng(0).permutation(np.linspace(0.5, 2, size))
    t = stored_diagonal(legs, values, dtype)
    if kind == "diagonal":
        return t
    x = SymmetricTensor.random(t.legs, 2, dtype)
    q = linalg.qr(x)[0] @ tenet.isometry(x.structure.rows.space, legs, dtype)
    t = q @ t @ adjoint(q)
    if kind == "positive":
        return t
    return t @ linalg.expm((x - dagger(x)) / (4 * tenet.norm(x)))


def check_against_numpy(t):
    def check(operation):
        ours = result_or_error(operation, t.to_backend("strict"))
        assert_same(ours, result_or_error(operation, t), t, BACKEND.to_host)
        for x in leaves(ours):
            x = x.data if isinstance(x, SymmetricTensor) else x
            if hasattr(x, "dtype"):
                assert BACKEND.owns(x) and x.device == DEVICE

    assert not (found := disagreements(OPERATIONS, check)), found


@pytest.mark.parametrize(
    ("symmetry", "kind", "legs", "dtype"),
    [
        ("U1", "general", PAIRS, complex),
        ("U1", "positive", SPACES, float),
        ("U1", "diagonal", SPACES, float),
        ("SU2", "general", PAIRS, float),
        ("SU2", "positive", SPACES, complex),
        ("SU2", "diagonal", PAIRS, np.float32),
        ("fermions", "general", PAIRS, np.complex64),
        ("fermions", "positive", SPACES, float),
        ("fermions", "diagonal", SPACES, complex),
        ("Fibonacci", "general", PAIRS, float),
        ("Fibonacci", "positive", SPACES, np.complex64),
        ("Fibonacci", "diagonal", SPACES, complex),
    ],
)
def test_every_operation_agrees_with_numpy(symmetry, kind, legs, dtype):
    check_against_numpy(example(legs[symmetry], kind, dtype))


def test_the_operations_are_all_there_and_do_run():
    source = inspect.getsource(operations)
    for name in filter(str.islower, linalg.__all__):
        assert f"linalg.{name}" in source
    t = example(SPACES["U1"], "positive", float).to_backend("strict")
    failing = {
        name
        for name, operation in OPERATIONS.items()
        if isinstance(result_or_error(operation, t), Exception)
    }
    assert failing == {"add_wrong_legs", "divide_by_zero", "no_null"}


def test_numpy_cannot_read_the_device():
    t = matrix_map({0: [[1.0, 2]]}).to_backend("strict")
    assert t.backend == "strict" and "strict" in repr(t)
    with pytest.raises((RuntimeError, ValueError, TypeError), match="device"):
        np.asarray(t.data)
    assert t.to_backend("numpy").data.tolist() == [1, 2]


def test_results_follow_their_operand_to_another_device():
    device = array_api_strict.Device("device2")
    t = example(PAIRS["SU2"], "positive", float).to_backend("strict")
    t = SymmetricTensor(t.legs, t.data.to_device(device))
    names = "svd_truncated eigh_fixed repartition scalars pinv expm trace"
    for name in [*names.split(), "from_matrices", "matrix_power", "funm"]:
        for x in leaves(OPERATIONS[name](t)):
            assert getattr(x, "data", x).device == device, name


@pytest.fixture
def sent(monkeypatch):
    """The sizes of the arrays that go to the host."""
    sizes, to_host = [], BACKEND.to_host
    monkeypatch.setattr(
        BACKEND, "to_host", lambda x: sizes.append(x.size) or to_host(x)
    )
    return sizes


@pytest.mark.parametrize("symmetry", SPACES)
def test_a_truncation_sends_only_the_values(symmetry, sent):
    t = example(PAIRS[symmetry], "positive", complex).to_backend("strict")
    axes = operations.turned(t, 1, 2)
    for function, split in (
        (linalg.svd_truncated, axes),
        (linalg.svd_with_selection, axes),
        (linalg.select_bond, axes),
        (linalg.eigh_truncated, None),
    ):
        count = linalg.svdvals(t, split).legs[0].space.reduced_dim
        sent.clear()
        function(t, split, max_bond=4, renorm=True)
        assert sum(sent) == count < t.data.size


def test_moves_and_contractions_send_nothing(sent):
    t = example(PAIRS["SU2"], "general", float).to_backend("strict")
    sent.clear()
    for name in (
        "transpose",
        "repartition",
        "braid",
        "tensordot",
        "fuse",
        "embed",
    ):
        OPERATIONS[name](t)
    tenet.from_dense(t.to_dense(), t.legs)
    assert not sent


def test_a_move_does_not_spread_an_infinity():
    t = matrix_map({0: [[np.inf, 1]], 1: [[2.0]]}).to_backend("strict")
    dense = BACKEND.to_host(t.to_dense())
    assert dense.tolist() == [[np.inf, 1, 0], [0, 0, 2]]


def test_a_tensor_without_entries():
    legs = [matrix_map({0: [[1]]}).legs[0], matrix_map({1: [[1]]}).legs[1]]
    t = SymmetricTensor.zeros(legs)
    for f in (
        *(linalg.svd, linalg.qr, linalg.polar, linalg.pinv, linalg.rank),
        *(tenet.norm, tenet.to_dense, tenet.transpose, adjoint),
    ):
        assert_same(f(t.to_backend("strict")), f(t), t, BACKEND.to_host)


class Foreign:
    """The array of some other library."""

    dtype, shape, ndim, size = np.dtype(float), (1,), 1, 1


class ForeignBackend(LoopBackend):
    name, xp = "foreign", np

    def owns(self, array):
        return isinstance(array, Foreign)

    def asarray(self, array, beside=None):
        return Foreign()


@pytest.mark.parametrize(
    "operation",
    [linalg.svd, tenet.norm, adjoint, tenet.to_dense, lambda t: t @ t],
)
def test_an_array_that_nobody_owns(operation, monkeypatch):
    t = in_full(tenet.identity(SPACES["U1"])).to_backend("strict")
    monkeypatch.setattr(BACKEND, "owns", lambda _: False)
    with pytest.raises(TypeError, match=r"no backend owns .*register"):
        operation(t)


@pytest.mark.parametrize(
    "operation",
    [
        lambda a, b: a + b,
        lambda a, b: b @ a,
        tenet.inner,
        lambda a, b: tenet.tensordot(a, b, 1),
    ],
)
def test_two_foreign_backends_do_not_mix(operation):
    tenet.backends.register(ForeignBackend())
    t = matrix_map({0: [[1.0]]})
    with pytest.raises(TypeError, match=r"cannot mix .*to_backend"):
        operation(t.to_backend("strict"), t.to_backend("foreign"))


def test_only_a_backend_can_be_registered():
    with pytest.raises(TypeError, match="instance of Backend"):
        tenet.backends.register(StrictBackend)
    with pytest.raises(ValueError, match=r"one of .*'strict'"):
        matrix_map({0: [[1.0]]}).to_backend("stricter")
