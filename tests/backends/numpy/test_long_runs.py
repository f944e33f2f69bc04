"""Threads, forks, interrupts and memory, each in a process of its own."""

import pytest

from tests.checks import check_scenario


@pytest.mark.parametrize(
    "scenario",
    [
        "threads",
        "other_thread",
        "fork",
        "interrupt",
        "one_thread",
        "caches",
    ],
)
def test_scenario(scenario):
    check_scenario("tests.backends.numpy.long_runs", scenario)
