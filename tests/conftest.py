"""Settings, and the fixtures that run one test on every backend."""

import contextlib
import importlib

import pytest
from hypothesis import HealthCheck, settings

import tenet
from tests.installed import HAS_JAX

pytest.register_assert_rewrite(
    "tests.checks",
    "tests.dense.qr_checks",
    "tests.showing",
    "tests.storage.saving",
)

if HAS_JAX:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_num_cpu_devices", 4)
    tenet.enable_jax()
else:
    collect_ignore = ["backends/jax"]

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


def with_jax(*parameters):
    """These parameters if JAX is installed, and else none."""
    return parameters if HAS_JAX else ()


@contextlib.contextmanager
def taking(path):
    """Take a path through the library, and name the backend of its arrays."""
    if path == "reference":
        with tenet.reference():
            yield "numpy"
    else:
        yield path


@pytest.fixture(params=["reference", "numpy", *with_jax("jax")])
def on(request):
    """Puts a tensor on a backend."""
    with taking(request.param) as backend:
        yield lambda t: t.to_backend(backend)


@pytest.fixture(params=["reference", "numpy", *with_jax("jax", "jit")])
def run(request):
    """Calls a function on a tensor: directly, or compiled."""
    if request.param == "jit":
        yield lambda f, t: jax.jit(lambda t: f(t))(t)
    else:
        with taking(request.param) as backend:
            yield lambda f, t: f(t.to_backend(backend))


@pytest.fixture(params=["numpy", *with_jax("jax.numpy")])
def xp(request):
    """An array library."""
    return importlib.import_module(request.param)
