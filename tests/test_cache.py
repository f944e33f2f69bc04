"""The registry of caches: its report, its bounds, and that it is invisible."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tenet
from tenet import GradedSpace, SymmetricTensor, cache, linalg
from tenet.symmetry import SU2, U1
from tests.examples import SPINS, assert_close
from tests.operations import (
    OPERATIONS,
    PAIRS,
    assert_same,
    disagreements,
    result_or_error,
)

built = []


@cache.cached_arrays()
def table(key, nbytes=1000):
    built.append(key)
    return np.zeros(nbytes, np.uint8)


@cache.cached_arrays(most=3)
def nested(key):
    built.append(key)
    return "label", [np.zeros(600, np.uint8), (np.zeros(50),)]


@cache.cached(most=3)
def record(key):
    built.append(key)
    return np.zeros(1000, np.uint8)


@pytest.fixture(autouse=True)
def empty():
    cache.clear()
    built.clear()


def usage(function):
    return cache.info()[f"{__name__}.{function.__name__}"]


def total():
    return sum(x.nbytes for x in cache.info().values())


def example(size, seed=0):
    v = GradedSpace.new(SU2, {SPINS[0]: size, SPINS[1]: 2})
    return SymmetricTensor.random(tenet.identity([v, v]).legs, seed)


def check_a_move(size):
    t = example(size)
    moved = tenet.repartition(t, (2, 0), (3, 1)).to_dense()
    assert np.allclose(moved, t.to_dense().transpose(2, 0, 3, 1), 0, 1e-13)


def test_info_reports_and_clear_empties():
    check_a_move(2)
    plans = cache.info()["tenet.structure.planning.plan_move"]
    assert plans.entries == 1 and plans.nbytes > 0
    before = cache.info()
    check_a_move(2)
    assert cache.info() == before
    cache.clear()
    assert cache.info() == dict.fromkeys(before, (0, 0))


def test_a_result_is_built_once():
    for function in table, nested, record:
        assert function(function) is function(function)
    assert built == [table, nested, record]
    assert usage(table) == usage(nested) == (1, 1000)
    assert usage(record) == (1, 0)


@pytest.mark.parametrize("function", [nested, record])
def test_the_number_of_entries_is_bounded(function):
    for key in [*range(10), 7, 8, 9, 0]:
        function(key)
    assert built == [*range(10), 0] and usage(function).entries == 3
    assert total() == (3000 if function is nested else 0)


def test_one_budget_is_shared_and_the_fullest_makes_room(monkeypatch):
    monkeypatch.setattr(cache, "BUDGET", 10_000)
    old = nested("old")
    for key in range(100):
        table(key)
    assert (usage(table), usage(nested)) == ((9, 9000), (1, 1000))
    nested("new")
    assert (usage(table), usage(nested)) == ((8, 8000), (2, 2000))
    assert nested("old") is old
    table(92), table(91)
    assert built[-2:] == ["new", 91]


def test_the_budget_stretches_only_while_it_holds_a_huge_result(monkeypatch):
    monkeypatch.setattr(cache, "BUDGET", 10_000)
    for key in 0, 1, 2, 0, 1, 2:
        table(key, 20_000)
    assert built == [0, 1, 2]
    for key in range(3, 200):
        table(key)
        assert total() <= 8 * 20_000
    assert total() == 10_000


def test_the_library_keeps_to_a_small_budget(monkeypatch):
    def moves():
        for charge in range(60):
            v = GradedSpace.new(U1, {charge: 2, charge + 1: 2})
            tenet.identity([v, v]).transpose(1, 0, 3, 2)
        return total()

    unbounded = moves()
    cache.clear()
    monkeypatch.setattr(cache, "BUDGET", unbounded // 3)
    assert 0 < moves() <= unbounded // 3


def test_a_failure_is_not_remembered():
    with pytest.raises(ValueError, match="negative"):
        table(0, -1)
    assert usage(table) == (0, 0)


@pytest.mark.parametrize("symmetry", ["SU2", "Fibonacci"])
def test_clearing_changes_no_result(symmetry):
    """Nor does it part a tensor from the equal ones that are made later."""
    legs = tenet.identity(PAIRS[symmetry]).legs
    t = SymmetricTensor.random(legs, 0)
    t = tenet.identity(t.codomain) + t @ tenet.dagger(t) / tenet.norm(t) ** 2

    def check(operation):
        before = result_or_error(operation, t)
        cache.clear()
        assert_same(result_or_error(operation, t), before, t)

    assert not (found := disagreements(OPERATIONS, check)), found
    later = SymmetricTensor(legs, t.data)
    assert later == t and hash(later.structure) == hash(t.structure)
    assert_close(linalg.solve(later, t @ later), t)


def test_threads_may_fill_evict_and_clear_at_once(monkeypatch):
    def job(i):
        check_a_move(1 + i % 5)
        assert all(table(key % 20).size == 1000 for key in range(i, i + 30))
        cache.clear() if i % 7 == 0 else cache.info()

    monkeypatch.setattr(cache, "BUDGET", 10_000)
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(job, range(60)))
    finally:
        sys.setswitchinterval(interval)
    cache.clear()
    assert set(cache.info().values()) == {(0, 0)}
