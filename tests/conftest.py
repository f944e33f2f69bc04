import jax
import pytest
from hypothesis import HealthCheck, settings

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_num_cpu_devices", 4)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
# For a long, unseeded search: pytest --hypothesis-profile=thorough
settings.register_profile(
    "thorough",
    settings.get_profile("quick"),
    derandomize=False,
    max_examples=4000,
)
settings.register_profile(
    "long", settings.get_profile("thorough"), max_examples=500
)
settings.load_profile("quick")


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
    monkeypatch.setattr("tenet.backends.jax.backend.at_hand", lambda _: False)
