"""Every public operation on a square map, for comparing two ways to run it.

Each is a function of the map `t`. Other operands are put on its backend.
"""

import copy
import pickle
import tempfile

import numpy as np

import tenet
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    SymmetricTensor,
    adjoint,
    dagger,
    linalg,
)
from tenet.ops.linalg.keep_rule import MODES
from tenet.symmetry import SU2, U1, Fibonacci, fZ2
from tests.examples import SPINS, ring, rounding

SPACES = {
    "U1": GradedSpace.new(U1, {-1: 1, 0: 3, 2: 2}),
    "SU2": GradedSpace.new(SU2, {SPINS[0]: 2, SPINS[1]: 3, SPINS[2]: 1}),
    "fermions": GradedSpace.new(fZ2, {0: 2, 1: 4}),
    "Fibonacci": GradedSpace.new(Fibonacci, {0: 2, 1: 4}),
}
# Pairs of legs, one of them dual.
PAIRS = {
    name: [
        Leg(
            GradedSpace.new(v.provider, dict(zip(v.labels.sectors, m))), OUT, d
        )
        for m, d in [((1, 1), False), ((2, 1), True)]
    ]
    for name, v in SPACES.items()
}


def stored_diagonal(legs, entries, dtype):
    """A map that stores only its diagonal: the `entries`, repeated to fit."""
    one = tenet.identity(legs, dtype)
    size = one.blocks.array.size
    t = linalg.funm(one, lambda _: np.resize(entries, size)).astype(dtype)
    assert t.blocks.array.size == size
    return t


def in_full(t):
    """The equal tensor that stores its zeros."""
    return SymmetricTensor(t.legs, t.data)


def like(t, legs=None, dtype=None):
    """A random operand for `t`, on its backend."""
    other = SymmetricTensor.random(legs or t.legs, 1, dtype or t.dtype)
    return (other / 4).to_backend(t.backend)


def one(t):
    return tenet.identity(t.codomain, t.dtype).to_backend(t.backend)


def thin_space(t):
    sectors = t.structure.labels.sectors[-2:]
    return GradedSpace.new(t.provider, dict.fromkeys(sectors, 1))


def thin(t):
    """A map of a few columns, to which `t` can be applied."""
    return like(t, [*t.codomain, Leg(thin_space(t), IN)])


def turned(t, steps, cut):
    """A partition that keeps the order around the ring."""
    order = np.roll(ring(t), steps).tolist()
    return order[:cut], order[cut:][::-1]


def halves(t):
    return t.structure.out_axes, t.structure.in_axes


def swap(t):
    return 1, 0, *range(2, t.ndim)


def enlarged(t):
    """The legs, with one more copy of each sector."""
    tables = [{c: m + 1 for c, m in x.space.sectors} for x in t.legs]
    return [
        Leg(GradedSpace.new(t.provider, table), x.side, x.dual)
        for x, table in zip(t.legs, tables)
    ]


def applied(t, x):
    """``t @ x``, as a network."""
    outs, ins = "ab"[: t.ndim // 2], "cd"[: t.ndim // 2]
    return tenet.einsum(f"{outs}{ins},{ins}z->{outs}z", t, x)


def saved(t):
    with tempfile.TemporaryDirectory() as folder:
        tenet.save(t, f"{folder}/t.npz")
        return tenet.load(f"{folder}/t.npz").to_backend(t.backend)


def svd_product(u, s, vh, *selection):
    return u @ s @ vh, s, *selection


def eigh_product(w, v):
    return v @ w @ adjoint(v), w


def eig_product(w, v):
    return v @ w @ linalg.inv(v)


def product(a, b):
    return a @ b


def power_sums(w):
    """Numbers that do not depend on the order of the eigenvalues."""
    return [tenet.trace(linalg.matrix_power(w, k)) for k in (1, 2, 3)]


def polar_product(t, side):
    w, p = linalg.polar(t, side=side)
    return w @ p if side == "left" else p @ w, p, adjoint(w) @ w


def projector(n):
    return n @ adjoint(n)


def tall(t):
    """An injective map, whatever `t` is."""
    return tenet.direct_sum(t, one(t), 0)


def hermitian(t):
    return (t + dagger(t)) / 2


ALGEBRA = {
    "data": lambda t: (t.data, t.legs, t.shape, t.dtype),
    "add": lambda t: (t + t, t + like(t), like(t) - t, t - one(t), -t),
    "add_another_type": lambda t: t + like(t, dtype=np.complex64),
    "add_numpy": lambda t: (
        t + t.to_backend("numpy"),
        t.to_backend("numpy") - t,
    ),
    "add_wrong_legs": lambda t: t + adjoint(t),
    "scalars": lambda t: (2 * t, t * 0.5j, t / 3, np.float32(2) * t, t * 0),
    "own_scalars": lambda t: (t * tenet.norm(t), t * tenet.trace(t)),
    "divide_by_zero": lambda t: t / 0,
    "norm": tenet.norm,
    "inner": lambda t: (tenet.inner(t, t), tenet.inner(like(t), t)),
    "inner_another_type": lambda t: tenet.inner(t, like(t, dtype=complex)),
    "trace": tenet.trace,
    "partial_trace": lambda t: tenet.trace(t, (0, t.ndim // 2)),
    "equal": lambda t: (t == in_full(t), t == t + one(t), t == like(t)),
    "allclose": lambda t: [
        tenet.allclose(t, x) for x in (in_full(t), like(t))
    ],
    "compose": lambda t: (t @ t, t @ thin(t), adjoint(thin(t)) @ t),
    "compose_numpy": lambda t: t @ thin(t).to_backend("numpy"),
    "compose_another_type": lambda t: like(t, dtype=complex) @ t @ one(t),
    "adjoint": lambda t: (adjoint(t), dagger(t)),
    "transpose": lambda t: (t.transpose(), tenet.transpose(t, swap(t))),
    "repartition": lambda t: [
        tenet.repartition(t, *turned(t, steps, cut), planar=planar)
        for steps, cut in [(0, 0), (1, 1), (t.ndim // 2,) * 2, (1, t.ndim)]
        for planar in (False, True)
    ],
    "braid": lambda t: [
        tenet.braid(t, axes, range(t.ndim))
        for axes in (swap(t), halves(t)[::-1])
    ],
    "twist": lambda t: (tenet.twist(t, 0), tenet.twist(t, (0, -1), -1)),
    "einsum": lambda t: applied(t, thin(t)),
    "tensordot": lambda t: tenet.tensordot(t, t, t.ndim // 2),
    "tensordot_all": lambda t: tenet.tensordot(t, adjoint(t), t.ndim),
    "tensor_product": lambda t: tenet.tensor_product(t, thin(t)),
    "fuse": lambda t: tenet.fuse(t, (0, 1), preserve="@"),
    "split": lambda t: tenet.split(
        tenet.fuse(t, (0, 1), preserve="@"), 0, t.legs[:2], preserve="@"
    ),
    "insert_leg": lambda t: tenet.insert_leg(t, 1, IN).transpose(
        range(t.ndim + 1)
    ),
    "remove_leg": lambda t: tenet.remove_leg(tenet.insert_leg(t, 0), 0),
    "embed": lambda t: tenet.embed(t, enlarged(t)),
    "direct_sum": lambda t: [
        tenet.direct_sum(t, x, axes)
        for x in (t, like(t))
        for axes in (None, 0)
    ],
    "to_dense": tenet.to_dense,
    "from_dense": lambda t: tenet.from_dense(t.to_dense(), t.legs),
    "charged_operator": lambda t: tenet.charged_operator(
        t.to_dense(), t.legs, t.provider.unit
    ),
    "to_matrices": tenet.to_matrices,
    "from_matrices": lambda t: [
        tenet.from_matrices(t.legs, dict([*tenet.to_matrices(t).items()][k:]))
        for k in (0, 1)
    ],
    "to_blocks": tenet.to_blocks,
    "from_blocks": lambda t: tenet.from_blocks(t.legs, tenet.to_blocks(t)),
    "to_vector": tenet.to_vector,
    "from_vector": lambda t: tenet.from_vector(tenet.to_vector(t), t),
    "astype": lambda t: (t.astype(np.complex64), t.astype(complex)),
    "astype_real": lambda t: t.astype(np.float32),
    "pickle": lambda t: pickle.loads(pickle.dumps(t)),
    "deepcopy": copy.deepcopy,
    "save": saved,
}
# These have one right answer, whatever the spectrum.
GAUGE_FREE = {
    "svd": lambda t: svd_product(*linalg.svd(t)),
    "svd_on_axes": lambda t: svd_product(*linalg.svd(t, turned(t, 1, 1))),
    "svdvals": linalg.svdvals,
    "as_map": lambda t: t.as_map().svdvals(),
    "eigh": lambda t: eigh_product(*linalg.eigh(t)),
    "eigh_unchecked": lambda t: eigh_product(*linalg.eigh(t, check=False)),
    "eigvalsh": linalg.eigvalsh,
    "eig": lambda t: eig_product(*linalg.eig(t)),
    "eigvals": lambda t: power_sums(linalg.eigvals(t)),
    "qr": lambda t: product(*linalg.qr(t)),
    "lq": lambda t: product(*linalg.lq(t)),
    "polar": lambda t: [polar_product(t, side) for side in ("left", "right")],
    "left_null": lambda t: projector(linalg.left_null(tall(t))),
    "right_null": lambda t: projector(
        adjoint(linalg.right_null(adjoint(tall(t))))
    ),
    "no_null": linalg.left_null,
    "expm": lambda t: (linalg.expm(t), linalg.expm(t, alpha=-0.5j)),
    "funm": lambda t: linalg.funm(t, lambda x: x * x + 1),
    "funm_complex": lambda t: linalg.funm(hermitian(t), lambda x: x + 1j),
    "sqrtm": linalg.sqrtm,
    "logm": linalg.logm,
    "matrix_power": lambda t: [linalg.matrix_power(t, p) for p in (0, 3, 1.5)],
    "negative_power": lambda t: [
        linalg.matrix_power(t, p) for p in (-2, -0.5)
    ],
    "inv": linalg.inv,
    "solve": lambda t: (linalg.solve(t, thin(t)), linalg.solve(t, t)),
    "solve_for": lambda t: linalg.solve(one(t) * 9 + like(t), t),
    "cholesky": linalg.cholesky,
    "pinv": lambda t: (linalg.pinv(t), linalg.pinv(t, rtol=0.61)),
    "lstsq": lambda t: (linalg.lstsq(t, thin(t)), linalg.lstsq(t, t)),
    "rank": lambda t: (linalg.rank(t), linalg.rank(t, rtol=0.61)),
    "cond": linalg.cond,
    "select_bond": lambda t: [
        linalg.select_bond(t, cutoff=0.37, cutoff_mode=mode, min_bond=1)
        for mode in MODES
    ],
    "svd_values_kept": lambda t: linalg.svd_truncated(t, max_bond=4)[1],
    "eigh_values_kept": lambda t: linalg.eigh_truncated(t, max_bond=4)[0],
}
# These have one if the magnitudes in each sector are distinct, and not zero.
GAUGE_FIXED = {
    "svd_fixed": lambda t: linalg.svd(t, fix_phases=True),
    "svd_bond": lambda t: [
        linalg.svd(t, bond=thin_space(t), fix_phases=True, method=method)
        for method in ("exact", "randomized")
    ],
    "eigh_fixed": lambda t: linalg.eigh(t, fix_phases=True),
    "eigh_bond": lambda t: linalg.eigh(t, bond=thin_space(t), fix_phases=True),
    "svd_truncated": lambda t: [
        linalg.svd_truncated(t, fix_phases=True, **request)
        for request in (
            {"max_bond": 3},
            {"max_bond": 99},
            {"max_bond": 4, "renorm": True, "degeneracy_tol": 1e-3},
            {"max_bond": 4, "method": "randomized"},
        )
    ],
    "svd_with_selection": lambda t: svd_product(
        *linalg.svd_with_selection(t, cutoff=0.23, renorm=True)
    ),
    "eigh_truncated": lambda t: [
        linalg.eigh_truncated(t, max_bond=k, renorm=True, fix_phases=True)
        for k in (4, 99)
    ],
    "qr_positive": lambda t: linalg.qr(t, positive=True),
    "lq_positive": lambda t: linalg.lq(t, positive=True),
    "qr_methods": lambda t: [
        f(t, method=method)
        for f in (linalg.qr, linalg.lq)
        for method in ("mgs", "hqr")
    ],
    "qr_tiny": lambda t: [
        f(
            t.astype(np.complex64 if t.dtype.kind == "c" else "f"),
            method=method,
        )
        for f in (linalg.qr, linalg.lq)
        for method in ("tiny_mgs", "tiny_hqr")
    ],
    "polar_factors": linalg.polar,
}
OPERATIONS = ALGEBRA | GAUGE_FREE | GAUGE_FIXED


def result_or_error(operation, t):
    try:
        return operation(t)
    except (
        ValueError,
        TypeError,
        ZeroDivisionError,
        tenet.CapabilityError,
    ) as error:
        return error


def leaves(result):
    """The tensors, arrays, numbers and labels in a result."""
    if isinstance(result, linalg.BondSelection):
        sizes = [x[0] for x in result.kept + result.discarded]
        weight, scale = result.discarded_weight, result.scale
        return [result.bond, *sizes, weight, scale]
    if isinstance(result, dict):
        return [*result, *leaves(list(result.values()))]
    if type(result) in (list, tuple):
        return [leaf for x in result for leaf in leaves(x)]
    return [result]


def assert_same(ours, theirs, t, to_host=np.asarray):
    """Equal results of an operation on `t`, or errors of the same kind."""
    if isinstance(ours, Exception) or isinstance(theirs, Exception):
        assert type(ours) is type(theirs), (ours, theirs)
        return
    for a, b in zip(leaves(ours), leaves(theirs), strict=True):
        if isinstance(b, SymmetricTensor):
            assert a.legs == b.legs
            a, b = a.data, b.data
        if not (hasattr(b, "dtype") or isinstance(b, float)):
            assert a == b
            continue
        a, b = (
            np.asarray(x)
            if np.isscalar(x) or type(x) is np.ndarray
            else to_host(x)
            for x in (a, b)
        )
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind not in "fc":
            assert np.array_equal(a, b)
            continue
        size = max(1, abs(b[np.isfinite(b)]).max(initial=0))
        tolerance = max(rounding(t), rounding(b)) * size
        np.testing.assert_allclose(a, b, 0, tolerance, equal_nan=False)


def disagreements(operations, check):
    """A line for each operation that fails ``check(operation)``."""
    found = []
    for name, operation in operations.items():
        try:
            check(operation)
        except Exception as error:
            found.append(f"{name}: {error!r:.300}")
    return "\n".join(found)
