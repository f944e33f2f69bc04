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
settings.load_profile("quick")


@pytest.fixture
def compiled(monkeypatch):
    """Send concrete JAX arrays through JAX's kernels too, not NumPy's."""
    monkeypatch.setattr("tenet.dense.jax_backend.at_hand", lambda _: False)
