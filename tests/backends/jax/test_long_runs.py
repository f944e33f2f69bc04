"""Compiled programs and threads, each in a process of its own."""

import pytest

from tests.checks import check_scenario


@pytest.mark.parametrize("scenario", ["compiled_batches", "subnormals"])
def test_scenario(scenario):
    check_scenario("tests.backends.jax.long_runs", scenario)
