"""What is asked of a stored diagonal, on any backend."""

import copy
import functools
import pickle
import tracemalloc

import numpy as np

import tenet
from tenet import GradedSpace, linalg
from tenet.symmetry import SU2, fZ2
from tests.examples import SPINS
from tests.operations import (
    ALGEBRA,
    GAUGE_FREE,
    OPERATIONS,
    applied,
    assert_same,
    disagreements,
    in_full,
    one,
    result_or_error,
    saved,
    stored_diagonal,
    thin,
    thin_space,
)

SIZES = np.array([1.1, 0.5, 1.7, 0.8, 2, 1.4, 0.65, 1.85, 0.95, 1.55, 1.25])
DISTINCT = {
    "descending": np.sort(SIZES)[::-1],
    "ascending": np.sort(SIZES),
    "unsorted": SIZES,
    "negative": SIZES * np.resize([-1, 1, -1], 11),
    "complex": SIZES * np.exp(1j * np.arange(11)),
    "real as complex": SIZES * np.resize([1, -1], 11) + 0j,
}
ENTRIES = DISTINCT | {
    "zeros": np.array([0, 2, 0, -1, 0.5, 0]),
    "complex zeros": np.array([1j, 0, -2, 0.5j, 0, 0]),
    "all zero": np.zeros(1),
    "repeated": np.array([2, 2, -2, 1, 1, -1.0]),
    "tiny": np.array([1, 1e-30, 2, 0.5, -1e-30, 1.5]),
}


def check_both_storages(t, distinct, operations=None):
    """With `distinct` magnitudes, results in a fixed gauge must agree too."""
    full = in_full(t)
    assert full.blocks.array.size > t.blocks.array.size

    def check(operation):
        ours, theirs = (result_or_error(operation, x) for x in (t, full))
        assert_same(ours, theirs, t)

    operations = operations or (
        OPERATIONS if distinct else ALGEBRA | GAUGE_FREE
    )
    assert not (found := disagreements(operations, check)), found


# Functions of a positive S whose values descend.
CHEAP = {
    "pinv": linalg.pinv,
    "lstsq": lambda s: (linalg.lstsq(s, thin(s)), linalg.lstsq(s, s)),
    "inv": linalg.inv,
    "solve": lambda s: (linalg.solve(s, thin(s)), linalg.solve(s, s)),
    "sqrtm": lambda s: (linalg.sqrtm(s), linalg.sqrtm(-s)),
    "logm": linalg.logm,
    "matrix_power": lambda s: [
        linalg.matrix_power(s, p) for p in (0, 3, -2, -0.5)
    ],
    "expm": lambda s: (linalg.expm(s), linalg.expm(s, alpha=1j)),
    "funm": lambda s: linalg.funm(s, lambda x: x * x),
    "polar": lambda s: (linalg.polar(-s), linalg.polar(s, side="right")),
    "qr": lambda s: (linalg.qr(s), linalg.qr(s, positive=True)),
    "lq": linalg.lq,
    "cholesky": linalg.cholesky,
    "eig": linalg.eig,
    "eigvals": linalg.eigvals,
    "eigvalsh": linalg.eigvalsh,
    "svdvals": lambda s: linalg.svdvals(linalg.inv(s)),
    "svd": lambda s: (linalg.svd(s), linalg.svd(-s, fix_phases=True)),
    "svd_bond": lambda s: linalg.svd(s, bond=thin_space(s)),
    # The eigenvectors are diagonal if the values ascend.
    "eigh": lambda s: linalg.eigh(-s, fix_phases=True),
    "rank": linalg.rank,
    "cond": linalg.cond,
    "select_bond": lambda s: linalg.select_bond(s, cutoff=0.1),
    "svd_truncated": lambda s: linalg.svd_truncated(
        s, max_bond=3, renorm=True
    ),
    "svd_with_selection": lambda s: linalg.svd_with_selection(
        s, max_bond=3, method="randomized"
    ),
    "eigh_truncated": lambda s: linalg.eigh_truncated(s, max_bond=3),
    "norm": tenet.norm,
    "inner": lambda s: tenet.inner(s, s),
    "trace": lambda s: (tenet.trace(s), tenet.trace(s, (0, 1))),
    "allclose": lambda s: tenet.allclose(s, one(s)),
    "equal": lambda s: s == one(s),
    "add": lambda s: (s + s, s - one(s)),
    "scalars": lambda s: (2 * s, s * 1j, -s, s / 3),
    "normalize": lambda s: s / tenet.norm(s),
    "compose": lambda s: (s @ s, s @ thin(s), tenet.adjoint(thin(s)) @ s),
    "adjoint": lambda s: (tenet.adjoint(s), tenet.dagger(s)),
    "transpose": tenet.transpose,
    "repartition": lambda s: tenet.repartition(s, (1,), (0,)),
    "twist": lambda s: tenet.twist(s, 0),
    "einsum": lambda s: (
        applied(s, thin(s)),
        tenet.einsum("ab,bc->ca", s, s),
        tenet.einsum("ab,ba->", s, s),
        tenet.einsum("ab,az->bz", s, tenet.adjoint(thin(s))),
    ),
    "astype": lambda s: (s.astype(complex), s.astype("f")),
    "astype_real": lambda s: s.astype(complex).astype(float),
    "pickle": lambda s: pickle.loads(pickle.dumps(s)),
    "deepcopy": copy.deepcopy,
    "repr": lambda s: (repr(s), s._repr_html_()),
    "save": saved,
}


@functools.cache
def large_s(order, backend):
    """Two blocks of that order, with both quantum dimensions and signs."""
    table = {(0, SPINS[0]): order, (1, SPINS[1]): order}
    space = GradedSpace.new(fZ2 * SU2, table)
    values = np.linspace(2, 1, 2 * order)
    return stored_diagonal(space, values, float).to_backend(backend)


def check_cost(operation, backend, orders=(1_000, 30_000)):
    """At most 100 doubles for each value, where a full row has thousands.

    The smaller order goes first, so that a failure does not fill the memory.
    """
    # Imports and compilations are no part of the cost.
    operation(large_s(orders[0], backend))
    for order in orders:
        s = large_s(order, backend)
        tracemalloc.start()
        try:
            operation(s)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert peak < 100 * 8 * 2 * order
