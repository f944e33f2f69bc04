"""Properties that more than one test file checks."""

import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import scipy.linalg
from hypothesis import strategies as st

import tenet
from tenet import (
    SymmetricTensor,
    adjoint,
    linalg,
    norm,
    repartition,
    to_matrices,
)
from tenet.ops.linalg.keep_rule import MODES
from tests.examples import (
    ROOT,
    assert_close,
    assert_isometry,
    dense_matrix,
    diagonal,
    matrix_map,
    rounding,
    values,
)

REQUESTS = st.fixed_dictionaries(
    {
        "max_bond": st.integers(1, 30),
        "cutoff": st.sampled_from([0.0, 0.013, 0.21, 0.77]),
        "cutoff_mode": st.sampled_from(MODES),
    }
)


def check_both_factorizations(call, n, dtype):
    t = SymmetricTensor.random(diagonal([1] * n).legs, 0, dtype)
    for t in t, t @ diagonal(0.8 ** np.arange(n)):  # noqa: B020
        u, s, vh = call(linalg.svd, t)
        assert_close(u @ s @ vh, t)
        assert_isometry(u)
        bond = s.legs[0].space  # with a bond, the vectors are found in stages
        u, s, vh = call(lambda t, bond=bond: linalg.svd(t, bond=bond), t)
        assert_close(u @ s @ vh, t)
        assert_isometry(u)
    w, v = call(linalg.eigh, t + tenet.dagger(t))
    assert_close(v @ w @ adjoint(v), t + tenet.dagger(t))
    assert (np.diff(values(w)) >= 0).all()


def outcome(function, t):
    try:
        return function(t).to_dense()
    except np.linalg.LinAlgError:
        return np.full(t.shape, np.nan)


def power_or_logm(exponent, t):
    if exponent is None:
        return linalg.logm(t)
    return linalg.matrix_power(t, exponent)


def same_powers(a, b):
    # A power is exp(p log x), so it has |p log x| roundings: up to 23 here.
    return np.allclose(a, b, rtol=1e-14, atol=0, equal_nan=True)


def spectra_near_zero(dtype):
    for x in [1, 3, -1e-18], [-1e-18, 3, 1], [1e-20, 3, -1], [0, 3, 1]:
        yield linalg.eigh(diagonal(x[:2], x[2:]))[0].astype(dtype)


def check_root_of_a_singular_product(root_of, dtype, rng):
    x, y = rng.normal(size=(6, 2)), rng.normal(size=(6, 6))
    b = y @ y.T + np.eye(6)
    w, v = np.linalg.eigh(x.T @ b @ x)
    exact = x @ (v / w**0.5 @ v.T) @ x.T @ b
    with warnings.catch_warnings(action="error"):
        root = root_of(matrix_map({0: x @ x.T @ b}).astype(dtype))
    assert root.dtype == dtype
    assert_close(root, matrix_map({0: exact}))


def assert_dense(t, expected):
    assert np.allclose(dense_matrix(t), expected, 1e-9, 1e-9)


def values_of(t):
    return np.sort(t.to_dense().diagonal())


def diagonals(t):
    blocks = [np.asarray(b) for b in to_matrices(t).values()]
    assert all(np.array_equal(b, np.diag(b.diagonal())) for b in blocks)
    return [b.diagonal() for b in blocks]


def check_svd(t, axes):
    u, s, vh = linalg.svd(t, axes)
    assert (
        u.dtype == vh.dtype == t.dtype and s.dtype == np.finfo(t.dtype).dtype
    )
    assert not any(leg.dual for leg in s.legs)
    assert_close(u @ s @ vh, repartition(t, *axes))
    assert_close(u @ (s @ vh), repartition(t, *axes))
    assert_isometry(u)
    assert_isometry(adjoint(vh))
    assert_close(linalg.svdvals(t, axes), s)
    assert all((np.diff(x) <= 0).all() and x[-1] >= 0 for x in diagonals(s))


def check_qr_and_lq(t, axes):
    (q, r), (ell, p) = linalg.qr(t, axes), linalg.lq(t, axes)
    assert {x.dtype for x in (q, r, ell, p)} == {t.dtype}
    for product in q @ r, ell @ p:
        assert_close(product, repartition(t, *axes))
    assert_isometry(q)
    assert_isometry(adjoint(p))
    for upper in r, adjoint(ell):
        assert not any(
            np.tril(b, -1).any() for b in to_matrices(upper).values()
        )


def check_polar(t, axes):
    moved = repartition(t, *axes)
    for side in "left", "right":
        w, p = linalg.polar(t, axes, side)
        assert w.structure == moved.structure and w.dtype == p.dtype == t.dtype
        assert_close(w @ p if side == "left" else p @ w, moved)
        assert_close(w @ adjoint(w) @ w, w)
        assert_close(p, tenet.dagger(p))
        for b in to_matrices(p).values():
            assert np.linalg.eigvalsh(b).min() >= -rounding(t) * norm(t)


def check_null_spaces(t, axes):
    moved = repartition(t, *axes)
    for function, flip in (
        (linalg.left_null, lambda x: x),
        (linalg.right_null, adjoint),
    ):
        q = linalg.qr(flip(moved))[0]
        missing = (
            q.structure.rows.space.reduced_dim - q.domain[0].space.reduced_dim
        )
        if not missing:
            with pytest.raises(ValueError, match="shapes guarantee no"):
                function(t, axes)
            continue
        n = flip(function(t, axes))
        assert n.domain[0].space.reduced_dim == missing and n.dtype == t.dtype
        assert_isometry(n)
        assert norm(adjoint(n) @ flip(moved)) <= rounding(t) * norm(t)


def check_eigh(t):
    h = t + tenet.dagger(t)
    w, v = linalg.eigh(h)
    assert v.dtype == t.dtype and w.dtype == np.finfo(t.dtype).dtype
    assert_close(v @ w @ adjoint(v), h)
    assert_isometry(v)
    assert all((np.diff(x) >= 0).all() for x in diagonals(w))
    by_size, v = linalg.eigh(h, bond=w.legs[0].space)
    assert all((np.diff(abs(x)) <= 0).all() for x in diagonals(by_size))
    assert_close(v @ by_size @ adjoint(v), h)


def check_eig(t):
    w, v = linalg.eig(t)
    assert w.dtype == v.dtype == np.result_type(t.dtype, 1j)
    assert norm(t @ v - v @ w) <= rounding(t) * norm(t) * norm(v)
    for x, b in zip(diagonals(linalg.eigvals(t)), to_matrices(t).values()):
        assert (
            abs((x**2).sum() - np.trace(b @ b)) <= rounding(t) * norm(t) ** 2
        )


def check_expm(t, alpha):
    result = linalg.expm(t, alpha=alpha)
    assert result.dtype == np.result_type(t.dtype, alpha)
    exact = {
        c: scipy.linalg.expm(alpha * np.array(b, complex))
        for c, b in to_matrices(t).items()
    }
    tolerance = rounding(t) * max(1, abs(alpha) * norm(t) / 4)
    assert_close(result, tenet.from_matrices(t.legs, exact), tolerance)


def check_truncation(t, axes, request):
    """Against the rule spelled out one value at a time."""
    s = linalg.svd(t, axes)[1]
    everything = sorted(
        (-float(x), c, i)
        for c, values in zip(to_matrices(s), diagonals(s))
        for i, x in enumerate(values)
    )
    sizes = [-x for x, _, _ in everything]
    qdims = [t.provider.qdim(c) for _, c, _ in everything]
    cutoff, mode = request["cutoff"], request["cutoff_mode"]

    def survives(k):
        if sum(qdims[: k + 1]) > request["max_bond"]:
            return False
        if mode in ("abs", "rel"):
            return sizes[k] > cutoff * (sizes[0] if mode == "rel" else 1)
        weights = [d * x ** int(mode[-1]) for d, x in zip(qdims, sizes)]
        return sum(weights[k:]) >= cutoff * (
            sum(weights) if mode[0] == "r" else 1
        )

    count = sum(map(survives, range(len(sizes))))
    if not count:
        with pytest.raises(
            ValueError, match=r"every value|no singular values"
        ):
            linalg.svd_truncated(t, axes, **request)
        return
    selection = linalg.select_bond(t, axes, **request)
    assert [x[1:] for x in selection.kept] == [
        x[1:] for x in everything[:count]
    ]
    assert len(selection.discarded) == len(sizes) - count
    u, s, vh = linalg.svd_truncated(t, axes, **request)
    assert s.legs[0].space == selection.bond and u.dtype == t.dtype
    x, y, z = linalg.svd(t, axes, bond=selection.bond)
    assert_close(s, y)
    for product in u @ s @ vh, x @ y @ z:
        error = norm(repartition(t, *axes) - product)
        assert abs(error - selection.discarded_weight**0.5) <= rounding(
            t
        ) * norm(t)
    u, s, vh = linalg.svd_truncated(t, axes, **request, renorm=True)
    assert abs(norm(u @ s @ vh) - norm(t)) <= rounding(t) * norm(t)


CHECKS = [check_svd, check_qr_and_lq, check_polar, check_null_spaces]


def check_scenario(module, scenario):
    """Run one scenario of a `long_runs` module in a process of its own."""
    done = subprocess.run(
        [sys.executable, "-m", module, scenario],
        cwd=ROOT,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.stdout.endswith(f"{scenario}: passed\n"), done.stderr
