"""A small tensor to save, and the round trip."""

import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1

V = GradedSpace.new(U1, {0: 2, 1: 1})


SMALL = SymmetricTensor.random([Leg(V, OUT), Leg(V, IN), Leg(V, OUT)], 0)


def again(obj, path, **options):
    tenet.save(obj, path)
    return tenet.load(path, **options)


def assert_identical(a, b):
    assert a.structure == b.structure and a.dtype == b.dtype
    assert a.data.tobytes() == np.asarray(b.data).tobytes()
