"""A fast driver that fails under jit is replaced."""

import jax
import numpy as np
import pytest

from tenet.backends.jax import drivers as jax_drivers
from tests.checks import check_both_factorizations


@pytest.mark.parametrize("route", ["by_jax"], indirect=True)
def test_a_failing_fast_driver_is_replaced_under_jit(monkeypatch, route):
    real, failures = jax_drivers.retried, []

    def failing(fast, slow, a):
        failures.append(a.shape)
        return real(lambda a: tuple(x * np.nan for x in fast(a)), slow, a)

    monkeypatch.setattr(jax_drivers, "retried", failing)
    check_both_factorizations(lambda f, t: jax.jit(f)(t), 37, complex)
    assert len(failures) >= 2
