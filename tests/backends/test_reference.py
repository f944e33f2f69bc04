"""The reference backend as the oracle for the tuned one, and its switch."""

import contextlib
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tenet
from tenet import adjoint, dagger, linalg, norm
from tenet.backends.numpy import backend as tuned
from tests import spectra
from tests.backends.oracle import (
    check_against_reference,
    directly,
    near_one,
    of_a_hermitian_map,
    of_a_map_near_one,
    of_any_map,
)
from tests.checks import REQUESTS, diagonals
from tests.examples import (
    DTYPES,
    SYMMETRIC,
    assert_isometry,
    matrix_map,
    networks,
    rounding,
    splits,
    tensors,
)
from tests.operations import (
    OPERATIONS,
    SPACES,
    in_full,
    result_or_error,
    stored_diagonal,
)
from tests.spectra import OBLONG, SQUARE, as_map, isometry

FEW = settings(max_examples=12)


def maps(shapes, **options):
    return st.sampled_from(DTYPES).flatmap(
        lambda dtype: spectra.maps(shapes, dtype, **options)
    )


def check(function, t, condition=1.0):
    check_against_reference(directly, function, t, condition)


@FEW
@given(maps(OBLONG))
def test_factorizations(t):
    check(of_any_map, t)


@FEW
@given(maps(SQUARE, hermitian=True))
def test_hermitian_maps(t):
    check(of_a_hermitian_map, t)
    check(lambda t: linalg.cholesky(near_one(t)), t, condition=3)


@FEW
@given(maps(SQUARE))
def test_inverses_and_powers(t):
    check(of_a_map_near_one, near_one(t), condition=3)


@FEW
@given(maps(SQUARE))
def test_eigenvalues_by_their_power_sums(t):
    def sums(t):
        w = linalg.eig(t)[0], linalg.eigvals(t)
        return [tenet.trace(x) for y in w for x in (y, y @ y)]

    check(sums, near_one(t))


@FEW
@given(maps(OBLONG))
def test_null_spaces(t):
    def function(t):
        left, right = linalg.left_null(t), adjoint(linalg.right_null(t))
        zeros = adjoint(left) @ t, t @ right
        return zeros, adjoint(left) @ left, adjoint(right) @ right

    check(function, t)


def check_truncation(t, request, hermitian=False):
    """Rounding may break a tie either way, and else the bonds agree."""
    # Room for the largest multiplet, so that no tie decides on an error.
    request = request | {"max_bond": request.get("max_bond", 999) + 4}

    def truncate(t):
        if hermitian:
            w, v = linalg.eigh_truncated(t, **request)
            return v, w, adjoint(v)
        return linalg.svd_truncated(t, **request)

    with tenet.reference():
        theirs = result_or_error(truncate, t)
    ours = result_or_error(truncate, t)
    assert type(ours) is type(theirs)
    if isinstance(theirs, ValueError):
        return
    assert_isometry(ours[0])
    assert_isometry(adjoint(ours[2]))
    with tenet.reference():
        cut = linalg.select_bond(t, **request)
        u, s, vh = linalg.svd(t, bond=ours[1].legs[0].space)
        optimal = norm(t - u @ s @ vh)
    noise = rounding(t) * norm(t)
    assert abs(norm(t - ours[0] @ ours[1] @ ours[2]) - optimal) <= noise
    sizes = np.array([x[0] for x in cut.kept + cut.discarded] + [0])
    kept = np.sort(abs(np.concatenate(diagonals(ours[1]))))[::-1]
    assert abs(kept - sizes[: len(kept)]).max() <= noise
    # A tie among the two values on either side of the cut leaves it open.
    gaps, count = -np.diff(sizes), cut.reduced_dim
    if gaps[max(0, count - 2) : count + 1].min() > 2 * noise:
        assert ours[1].legs == theirs[1].legs
        if not hermitian:  # else values of opposite signs may change places
            assert norm(ours[1] - theirs[1]) <= noise
        a, b = (u @ s @ vh for u, s, vh in (ours, theirs))
        assert norm(a - b) <= noise * (1 + sizes[0] / gaps[count - 1])


@FEW
@given(maps(OBLONG), REQUESTS)
def test_svd_truncations(t, request_):
    check_truncation(t, request_)


@FEW
@given(maps(SQUARE, hermitian=True), REQUESTS)
def test_eigh_truncations(t, request_):
    check_truncation(t, request_, hermitian=True)


SPECTRA = {
    "decaying": lambda n: 0.7 ** np.arange(n),
    "degenerate": lambda n: 0.5 ** (np.arange(n) // 10),
    "deficient": lambda n: np.maximum(0, 1 - np.arange(n) / 17),
}


def large_map(shapes, spectrum, dtype, hermitian=False):
    """Blocks for the staged SVD and for the threads."""
    rng, blocks = np.random.default_rng(0), []
    for i, shape in enumerate(shapes):
        u, v = (isometry(rng, n, min(shape), dtype) for n in shape)
        v = u * (-1) ** np.arange(min(shape)) if hermitian else v
        values = 0.93**i * SPECTRA[spectrum](min(shape))
        blocks.append(spectra.product(u, values, v))
    return as_map(blocks, dtype)


LARGE = [("decaying", "d"), ("degenerate", "F"), ("deficient", "D")]


@pytest.mark.parametrize(("spectrum", "dtype"), LARGE)
def test_large_blocks(spectrum, dtype):
    t = large_map([(110, 110), (300, 120), (40, 70)], spectrum, dtype)
    check(of_any_map, t)
    check_truncation(t, {"max_bond": 60})
    check_truncation(dagger(t), {"cutoff": 0.013, "cutoff_mode": "rel"})


@pytest.mark.parametrize(("spectrum", "dtype"), LARGE)
def test_large_hermitian_blocks(spectrum, dtype):
    t = large_map([(110, 110), (40, 40)], spectrum, dtype, hermitian=True)
    check(of_a_hermitian_map, t)
    check_truncation(t, {"max_bond": 30}, hermitian=True)


def test_large_inverses_and_powers():
    t = large_map([(110, 110), (40, 40)], "degenerate", float)
    check(of_a_map_near_one, near_one(t), condition=3)


@settings(max_examples=30)
@given(splits())
def test_moves(split):
    t, axes = split
    for _ in range(2):  # a plan that is met again may get a table
        check(lambda t: (tenet.repartition(t, *axes), tenet.twist(t, 0)), t)


@FEW
@given(tensors(ranks=(2, 4)), st.data())
def test_braids_and_adjoints(t, data):
    axes, levels = (data.draw(st.permutations(range(t.ndim))) for _ in "ab")
    check(lambda t: (tenet.braid(t, axes, levels), adjoint(t), norm(t)), t)


@FEW
@given(networks(SYMMETRIC))
def test_networks(network):
    equation, (first, *others) = network
    others = [x / (norm(x) or 1) for x in others]
    check(lambda t: tenet.einsum(equation, t, *others), first)


@pytest.mark.parametrize("symmetry", SPACES)
def test_moves_and_products_of_large_boxes(symmetry):
    v = SPACES[symmetry]
    table = {c: 7 + m for c, m in v.sectors[:2]}
    v = tenet.GradedSpace.new(v.provider, table)
    t = tenet.SymmetricTensor.random(tenet.identity([v, v]).legs, 0, complex)

    def function(t):
        s = stored_diagonal([v, v], [1, 0.5, -0.25], float)
        moved = tenet.braid(t, ((2, 0), (1, 3)), range(4))
        return moved, adjoint(t) @ t, t @ s, s @ t, tenet.inner(t, t)

    check(function, t / norm(t))


@contextlib.contextmanager
def tuned_calls():
    """The functions of the tuned backend that this thread enters."""
    names, before = set(), sys.getprofile()

    def note(frame, event, _):
        module = frame.f_globals.get("__name__", "")
        if event == "call" and module.startswith("tenet.backends.numpy"):
            names.add(f"{module}.{frame.f_code.co_name}")

    sys.setprofile(note)
    try:
        yield names
    finally:
        sys.setprofile(before)


def is_reference():
    with tuned_calls() as names:
        linalg.svd(matrix_map({0: [[1.0, 2], [3, 4]]}))
    return not names


def test_nothing_tuned_runs_inside(monkeypatch):
    def refuse(*_):
        raise AssertionError("the tuned backend was called")

    diagonal = stored_diagonal(SPACES["SU2"], [1, 2, 0.5], float)
    x = tenet.SymmetricTensor.random(diagonal.legs, 0)
    maps = diagonal, in_full(diagonal) + x @ dagger(x) / 9, x
    for name in dir(tuned.BACKEND):
        if name[0] != "_" and name not in ("name", "xp"):
            monkeypatch.setattr(tuned.BACKEND, name, refuse)
    with tenet.reference(), tuned_calls() as names:
        for operation in OPERATIONS.values():
            for t in maps:
                result_or_error(operation, t)
    assert not names
    with pytest.raises(AssertionError, match="tuned"):
        linalg.svd(x)


def test_it_nests():
    assert not is_reference()
    with tenet.reference():
        with tenet.reference():
            assert is_reference()
        assert is_reference()
    assert not is_reference()


def test_it_ends_with_an_exception():
    with pytest.raises(KeyError), tenet.reference():
        raise KeyError
    assert not is_reference()


def test_it_holds_for_one_thread():
    inside, done = threading.Event(), threading.Event()

    def stay_inside():
        with tenet.reference():
            inside.set()
            return done.wait(60) and is_reference()

    with ThreadPoolExecutor(1) as executor:
        job = executor.submit(stay_inside)
        try:
            assert inside.wait(60) and not is_reference()
        finally:
            done.set()
        assert job.result()
        with tenet.reference():
            assert not executor.submit(is_reference).result()


def test_a_tensor_does_not_remember_it():
    with tenet.reference():
        u, s, vh = linalg.svd(matrix_map({0: [[1.0, 2], [3, 4]]}))
    with tuned_calls() as names:
        assert np.allclose((u @ s @ vh).data, [1, 2, 3, 4])
    assert names and u.backend == "numpy"
