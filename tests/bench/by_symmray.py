"""The operations in symmray: legs fused beforehand, and no fermion signs."""

import numpy as np
import symmray as sr
from workloads import matrix


def prepare(cell, bond, site):
    if cell.symmetry == "SU2":
        return None
    kind = sr.U1Array if cell.symmetry == "U1" else sr.U1U1Array
    rng, tall = np.random.default_rng(0), cell.variant == "tall"
    indices = [
        sr.BlockIndex(
            {c if len(c) > 1 else c[0]: m for c, m in table.items()}, dual
        )
        for table, dual in (
            (bond, False),
            (site, False),
            (bond, True),
            (site, not tall),
        )
    ]
    t = kind.from_fill_fn(lambda shape: rng.normal(size=shape), indices)
    fused = t.fuse((0, 1, 3), (2,)) if tall else t.fuse((0, 1), (2, 3))
    fused.apply_to_arrays(lambda block: matrix(block.shape, cell, rng))
    t = fused.unfuse_all() if cell.variant else t
    if cell.operation.startswith("eigh"):
        fused.apply_to_arrays(lambda block: block + block.conj().T)
    cut = {"max_bond": cell.size, "cutoff": 0.0, "absorb": None}

    def sweep_step():
        u, s, vh = sr.linalg.svd_truncated(t.fuse((0, 3), (2, 1)), **cut)
        return (u.multiply_diagonal(s, 1) @ vh).unfuse_all()

    def three():
        twice = sr.tensordot(t, t, ((2, 3), (0, 1)))
        return sr.tensordot(twice, t, ((2, 3), (0, 1)))

    return {
        "svd": lambda: sr.linalg.svd(fused),
        "svd_truncated": lambda: sr.linalg.svd_truncated(fused, **cut),
        "svd_permuted": lambda: sr.linalg.svd(t.fuse((0, 3), (2, 1))),
        "qr": lambda: sr.linalg.qr(fused),
        "lq": lambda: sr.linalg.lq(fused),
        "eigh": lambda: sr.linalg.eigh(fused),
        "contract": lambda: sr.tensordot(t, t, ((2, 1), (0, 3))),
        "einsum": three,
        "matmul": lambda: fused @ fused,
        "repartition": lambda: t.fuse((0, 3), (2, 1)),
        "transpose": lambda: t.transpose((1, 0, 3, 2)),
        "to_dense": t.to_dense,
        "sweep_step": sweep_step,
    }.get(cell.operation)
