"""Fixtures that choose a route through the JAX backend."""

import jax
import pytest


@pytest.fixture(params=["by_jax", "by_numpy"])
def route(request, monkeypatch):
    """Compiled SVDs and eighs of any size take one route, then the other."""
    threshold = {"by_jax": float("inf"), "by_numpy": 0}[request.param]
    monkeypatch.setattr(
        "tenet.backends.jax.factorize.WORTH_A_CALLBACK", threshold
    )
    jax.clear_caches()
    yield request.param
    jax.clear_caches()


@pytest.fixture
def compiled(monkeypatch):
    """Send concrete JAX arrays through JAX's kernels too, not NumPy's."""
    monkeypatch.setattr("tenet.backends.jax.backend.on_cpu", lambda _: False)
