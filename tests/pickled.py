"""The calls whose results are in `reference/pickles`.

To write such files, run this script with a release of tenet on the path, and
give it a folder.
"""

import pickle
import sys
from pathlib import Path

import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg, symmetry
from tenet.symmetry import SU2, U1, SU2Sector, fZ2

PROTOCOLS = 2, 5
SPACES = {
    "trivial": (symmetry.Trivial, {0: 2}),
    "Z2": (symmetry.Z2, {0: 1, 1: 2}),
    "Z3": (symmetry.ZNProvider(3), {1: 1, 2: 2}),
    "U1": (U1, {-1: 1, 0: 2, 1: 1}),
    "SU2": (SU2, {SU2Sector(0): 1, SU2Sector(1): 2}),
    "SU3": (symmetry.SUNProvider(3), {(0, 0): 1, (1, 1): 1}),
    "fermions": (fZ2, {0: 1, 1: 2}),
    "product": (fZ2 * U1, {(0, 0): 1, (1, 1): 2}),
    "Fibonacci": (symmetry.Fibonacci, {0: 1, 1: 2}),
    "Ising": (symmetry.Ising, {0: 1, 1: 1, 2: 1}),
}


def tensors():
    """Three legs, so that the order of the entries matters."""
    found = {}
    for seed, (name, (provider, table)) in enumerate(SPACES.items()):
        v = GradedSpace.new(provider, table)
        legs = [Leg(v, OUT), Leg(v, IN), Leg(v, OUT, True)]
        found[name] = SymmetricTensor.random(legs, seed, "dDfF"[seed % 4])
    return found


def complex_map():
    """Its singular values are 5 and 2 for j = 0, and 3 for j = 1/2."""
    v = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(1): 1})
    blocks = np.array([[0, 2j], [3 + 4j, 0]]), np.array([[-3j]])
    matrices = dict(zip(map(SU2Sector, (0, 1)), blocks))
    return tenet.from_matrices([Leg(v, OUT), Leg(v, IN)], matrices)


def exact():
    """Whatever is made without BLAS."""
    found = tensors()
    return {
        "tensors": found,
        "identity": tenet.identity(found["product"].codomain),
        "providers": [t.provider for t in found.values()],
        "spaces": [t.legs[0].space for t in found.values()],
        "legs": [t.legs for t in found.values()],
        "structures": [t.structure for t in found.values()],
        "trees": list(tenet.to_blocks(found["SU3"])),
    }


def everything():
    t = complex_map()
    unread, read = (
        linalg.select_bond(t, max_bond=3, renorm=True) for _ in range(2)
    )
    assert read.kept and read.discarded and read.scale and read.dense_dim
    assert read.discarded_weight and read.next_dense_cost and read.reduced_dim
    return {
        "exact": exact(),
        "dense": tensors()["SU2"].to_dense(),
        "s": linalg.svd(t)[1],
        "unread": unread,
        "read": read,
        "view": t.as_map(),
    }


if __name__ == "__main__":
    for protocol in PROTOCOLS:
        path = Path(sys.argv[1], f"protocol{protocol}.pickle")
        path.write_bytes(pickle.dumps(everything(), protocol))
