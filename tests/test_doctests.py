"""Run the example in every docstring."""

import doctest
import importlib
import pkgutil

import numpy as np
import pytest

import tenet

MODULES = [m.name for m in pkgutil.walk_packages(tenet.__path__, "tenet.")]


def run_examples(module):
    names = {**vars(tenet.symmetry), **vars(tenet), "np": np, "tenet": tenet}
    del names["__name__"]
    return doctest.testmod(module, extraglobs=names)


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    assert run_examples(importlib.import_module(name)).failed == 0
