"""The operations in tenet, and in symtenet, which shares these names."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from workloads import matrix

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg, symmetry

PERMUTED = (0, 3), (2, 1)
FOLDER = tempfile.TemporaryDirectory()


def space(name, table):
    def sector(*label):
        if name != "Hubbard":
            return getattr(symmetry, name + "Sector")(*label)
        parts = (
            symmetry.FZ2Sector(label[0] % 2),
            *map(symmetry.U1Sector, label),
        )
        return symmetry.ProductSector(parts)

    hubbard = symmetry.ProductProvider(
        (symmetry.fZ2, symmetry.U1, symmetry.U1)
    )
    provider = getattr(symmetry, name, hubbard)
    return GradedSpace.new(provider, {sector(*c): m for c, m in table.items()})


def tensor(cell, bond, site):
    v, p = space(cell.symmetry, bond), space(cell.symmetry, site)
    last = Leg(p, OUT if cell.variant == "tall" else IN)
    legs = Leg(v, OUT), Leg(p, OUT), Leg(v, IN), last
    if cell.operation == "rank_8":
        v = space("SU2", {(0,): 1, (1,): 1, (2,): 1})
        return SymmetricTensor.random(
            (Leg(v, OUT),) * 4 + (Leg(v, IN),) * 4, seed=0
        )
    t, rng = SymmetricTensor.random(legs, seed=0), np.random.default_rng(0)
    blocks = {
        c: matrix(b.shape, cell, rng) for c, b in tenet.to_matrices(t).items()
    }
    return tenet.from_matrices(t.structure, blocks)


def hermitian(t):
    return t + tenet.repartition(tenet.adjoint(t), (2, 3), (0, 1))


def prepare(cell, bond, site):
    """A function that performs the operation once."""
    t, name = tensor(cell, bond, site), cell.operation
    if name in ("eigh", "eigh_truncated", "expm"):
        t = hermitian(t)
    if name.startswith("jit"):
        return compiled(t, cell)
    path = Path(FOLDER.name, "tensor.npz")
    if name == "load":
        tenet.save(t, path)
    dense = t.to_dense() if name == "from_dense" else None

    def sweep_step():
        u, s, vh = linalg.svd_truncated(t, PERMUTED, max_bond=cell.size)
        return u @ s @ vh

    return {
        "svd_truncated": lambda: linalg.svd_truncated(t, max_bond=cell.size),
        "eigh_truncated": lambda: linalg.eigh_truncated(t, max_bond=cell.size),
        "select_bond": lambda: linalg.select_bond(t, max_bond=cell.size),
        "svd_ninth": lambda: linalg.svd_truncated(
            t, max_bond=2 * cell.size // 9
        ),
        "randomized": lambda: linalg.svd_truncated(
            t, max_bond=2 * cell.size // 9, method="randomized"
        ),
        "svd_permuted": lambda: linalg.svd(t, PERMUTED),
        "rank_8": lambda: linalg.svd(t, ((0, 2, 4, 6), (1, 3, 5, 7))),
        "expm": lambda: linalg.expm(t, alpha=-0.01),
        "contract": lambda: tenet.tensordot(t, t, ((2, 1), (0, 3))),
        "einsum": lambda: tenet.einsum("abcd,cdef,efgh->abgh", t, t, t),
        "matmul": lambda: t @ t,
        "repartition": lambda: tenet.repartition(t, *PERMUTED),
        "to_dense": t.to_dense,
        "from_dense": lambda: SymmetricTensor.from_dense(dense, t.legs),
        "save": lambda: tenet.save(t, path),
        "load": lambda: tenet.load(path),
        "sweep_step": sweep_step,
    }.get(name) or (
        hasattr(linalg, name) and partial(getattr(linalg, name), t)
    )


def compiled(t, cell):
    """Compiling, or running, jit(grad) of a permuted SVD on a fixed bond."""
    import jax

    jax.config.update("jax_enable_x64", True)
    # symtenet's rules for degenerate values must be asked for.
    tenet.enable_jax(**({} if hasattr(tenet, "tiny") else {"ad": True}))
    bond = linalg.select_bond(t, PERMUTED, max_bond=cell.size).bond
    t = t.to_backend("jax")

    def loss(t):
        u, s, vh = linalg.svd(t, PERMUTED, bond=bond)
        return tenet.norm(u @ s @ vh)

    def build():
        jax.clear_caches()
        return jax.jit(jax.grad(loss)).lower(t).compile()

    if cell.operation == "jit_compile":
        return build
    step = build()
    return lambda: jax.block_until_ready(step(t))
