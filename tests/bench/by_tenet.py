"""The operations in tenet, and in symtenet, which shares these names."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from workloads import matrix

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg, symmetry

PERMUTED = (0, 3), (2, 1)
POSITIVE = "sqrtm", "logm", "cholesky"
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


def operation(name, t, size):
    """The operation as a function of a tensor like `t`, if there is one."""

    def sweep_step(t):
        u, s, vh = linalg.svd_truncated(t, PERMUTED, max_bond=size)
        return u @ s @ vh

    path, ninth = Path(FOLDER.name, "tensor.npz"), 2 * size // 9
    if name == "load":
        tenet.save(t, path)
    dense = t.to_dense() if name == "from_dense" else None
    function = {
        "svd_ninth": lambda t: linalg.svd_truncated(t, max_bond=ninth),
        "randomized": lambda t: linalg.svd_truncated(
            t, max_bond=ninth, method="randomized"
        ),
        "svd_permuted": lambda t: linalg.svd(t, PERMUTED),
        "rank_8": lambda t: linalg.svd(t, ((0, 2, 4, 6), (1, 3, 5, 7))),
        "expm": lambda t: linalg.expm(t, alpha=-0.01),
        "right_null": lambda t: linalg.right_null(t, ((2,), (0, 1, 3))),
        "contract": lambda t: tenet.tensordot(t, t, ((2, 1), (0, 3))),
        "einsum": lambda t: tenet.einsum("abcd,cdef,efgh->abgh", t, t, t),
        "matmul": lambda t: t @ t,
        "repartition": lambda t: tenet.repartition(t, *PERMUTED),
        "transpose": lambda t: tenet.transpose(t, (1, 0, 3, 2)),
        "to_dense": SymmetricTensor.to_dense,
        "from_dense": lambda t: SymmetricTensor.from_dense(dense, t.legs),
        "save": lambda t: tenet.save(t, path),
        "load": lambda _: tenet.load(path),
        "sweep_step": sweep_step,
    }.get(name) or getattr(linalg, name, None)
    if function and name.endswith(("_truncated", "_bond")):
        return partial(function, max_bond=size)
    if function and name in ("solve", "lstsq"):
        return lambda t: function(t, t)
    return function


def loop(cell):
    """One round of a product and factorizations, on a single block."""
    a = matrix((cell.size, cell.size), cell, np.random.default_rng(0))
    a = a + a.conj().T
    v = GradedSpace.new(symmetry.U1, {0: cell.size})
    t = tenet.from_matrices([Leg(v, OUT), Leg(v, IN)], {0: a})
    steps = {
        "eigh": [partial(linalg.eigh, t)],
        "qr": [partial(linalg.qr, t)],
        "svd_truncated": [
            partial(linalg.svd_truncated, t, max_bond=cell.size // 2)
        ],
    }
    steps["all"] = [step for (step,) in steps.values()]
    own = partial(np.matmul, a, a), partial(np.linalg.solve, a, a)
    eigh, qr, svd = steps["all"]
    steps["numpy"] = [eigh, own[0], qr, own[1], svd]

    def one_round():
        t @ t
        for step in steps[cell.operation.removeprefix("loop_")]:
            step()

    return one_round


def prepare(cell, bond, site):
    """A function that performs the operation once."""
    if cell.symmetry == "Single":
        return loop(cell)
    t, name = tensor(cell, bond, site), cell.operation
    if name in ("eigh", "eigvalsh", "eigh_truncated", "expm", *POSITIVE):
        t = hermitian(t)
    if name in POSITIVE:
        t = t @ t
    if cell.variant == "jit":
        return compiled(t, cell)
    function = operation(name, t, cell.size)
    return function and partial(function, t)


def gradient(t, size):
    """The gradient of a permuted SVD on a fixed bond."""
    import jax

    bond = linalg.select_bond(t, PERMUTED, max_bond=size).bond

    def loss(t):
        u, s, vh = linalg.svd(t, PERMUTED, bond=bond)
        return tenet.norm(u @ s @ vh)

    return jax.grad(loss)


def compiled(t, cell):
    """Running the operation under `jax.jit`, or compiling the gradient."""
    import jax

    jax.config.update("jax_enable_x64", True)
    # symtenet's rules for degenerate values must be asked for.
    tenet.enable_jax(**({} if hasattr(tenet, "tiny") else {"ad": True}))
    function = operation(cell.operation, t, cell.size) or gradient(
        t, cell.size
    )
    t = t.to_backend("jax")

    def build():
        jax.clear_caches()
        return jax.jit(function).lower(t).compile()

    if cell.operation == "compile":
        return build
    step = build()
    return lambda: jax.block_until_ready(step(t))
