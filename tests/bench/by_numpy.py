"""numpy.linalg over the bare blocks, with no bookkeeping at all."""

import numpy as np
from by_tenet import tensor

import tenet


def prepare(cell, bond, site):
    if cell.operation != "svd":
        return None
    blocks = list(tenet.to_matrices(tensor(cell, bond, site)).values())
    return lambda: [np.linalg.svd(b, full_matrices=False) for b in blocks]
