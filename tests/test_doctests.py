"""Run the example in every docstring."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import tenet
from tests.installed import HAS_JAX

NEED_JAX = "tenet.backends.jax.", "tenet.ad.", "tenet.pytree."
MODULES = [
    module.name
    for module in pkgutil.walk_packages(tenet.__path__, "tenet.")
    if HAS_JAX or not f"{module.name}.".startswith(NEED_JAX)
]


def run_examples(module):
    names = {**vars(tenet.symmetry), **vars(tenet), "np": np, "tenet": tenet}
    del names["__name__"]
    return doctest.testmod(module, extraglobs=names)


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    assert run_examples(importlib.import_module(name)).failed == 0
