"""The operations in TeNPy: legs fused beforehand, and no fermion signs."""

import warnings

import numpy as np
import tenpy.linalg.np_conserved as npc
from tenpy.linalg.truncation import svd_theta
from workloads import matrix

warnings.simplefilter("ignore")  # of drastic truncations


def leg(table, sign):
    info = npc.ChargeInfo([1] * len(next(iter(table))))
    slices = np.cumsum([0, *table.values()])
    return npc.LegCharge.from_qind(info, slices, list(table), sign).sort()[1]


def prepare(cell, bond, site):
    if cell.symmetry == "SU2":
        return None
    rng, tall = np.random.default_rng(0), cell.variant == "tall"
    legs = [
        leg(bond, 1),
        leg(site, 1),
        leg(bond, -1),
        leg(site, 1 if tall else -1),
    ]
    groups = [[0, 1, 3], [2]] if tall else [[0, 1], [2, 3]]
    t = npc.Array.from_func(rng.standard_normal, legs).astype(cell.dtype)
    fused = t.combine_legs(groups, qconj=[1, -1])
    for block, *_ in fused:
        block[...] = matrix(block.shape, cell, rng)
        if cell.operation in ("eigh", "eigvalsh", "expm"):
            block += block.conj().T
    t = fused.split_legs() if cell.variant else t
    cut = {"chi_max": cell.size, "svd_min": None, "trunc_cut": None}
    dense = t.to_ndarray() if cell.operation == "from_dense" else None

    def permuted():
        return t.combine_legs([[0, 3], [2, 1]], qconj=[1, -1])

    def sweep_step():
        u, s, vh, _, _ = svd_theta(permuted(), cut)
        return npc.tensordot(u.scale_axis(s), vh, 1).split_legs()

    return {
        "svd": lambda: npc.svd(fused),
        "svd_truncated": lambda: svd_theta(fused, cut),
        "svd_permuted": lambda: npc.svd(permuted()),
        "svdvals": lambda: npc.svd(fused, compute_uv=False),
        "qr": lambda: npc.qr(fused),
        "lq": lambda: npc.lq(fused),
        "eigh": lambda: npc.eigh(fused),
        "eig": lambda: npc.eig(fused),
        "eigvals": lambda: npc.eigvals(fused),
        "eigvalsh": lambda: npc.eigvalsh(fused),
        "transpose": lambda: t.transpose((1, 0, 3, 2)),
        "polar": lambda: npc.polar(fused),
        "pinv": lambda: npc.pinv(fused),
        "left_null": lambda: npc.orthogonal_columns(fused),
        "expm": lambda: npc.expm(fused * -0.01),
        "contract": lambda: npc.tensordot(t, t, ((2, 1), (0, 3))),
        "einsum": lambda: npc.tensordot(npc.tensordot(t, t, 2), t, 2),
        "matmul": lambda: npc.tensordot(fused, fused, 1),
        "repartition": permuted,
        "to_dense": t.to_ndarray,
        "from_dense": lambda: npc.Array.from_ndarray(dense, legs),
        "sweep_step": sweep_step,
    }.get(cell.operation)
