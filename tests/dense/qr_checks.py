"""What the tests of the QRs in NumPy and in C share."""

from functools import partial

import numpy as np
import pytest

from book.reuse import algorithm_of
from tenet import dense

CHAPTER = algorithm_of("1_matrices/01_gram_schmidt.py")
conditioned = CHAPTER.conditioned
orthogonality_loss = CHAPTER.orthogonality_loss

IN_NUMPY = {
    "dense.mgs": dense.mgs,
    "dense.hqr": dense.hqr,
    "dense.hqr-complete": partial(dense.hqr, mode="complete"),
}


def each(methods):
    return pytest.mark.parametrize("qr", methods.values(), ids=methods)


def check_qr(a, q, r, orthogonal=True):
    """Within 40 roundings, 4.8e-6 in float32, column by column."""
    info = np.finfo(q.dtype)
    tolerance = 40 * float(info.eps)
    assert r.dtype == q.dtype and not np.tril(r, -1).any()
    assert (r.diagonal().real >= 0).all() and not r.diagonal().imag.any()
    assert not orthogonal or orthogonality_loss(q) <= tolerance
    a, q, r = (np.asarray(x, np.result_type(x, "d")) for x in (a, q, r))
    miss = np.hypot.reduce(abs(q @ r - a), axis=0, initial=0)
    size = np.hypot.reduce(abs(a), axis=0, initial=0)
    underflow = 4 * a.size * float(info.smallest_subnormal)
    assert (miss <= tolerance * size + underflow).all()


def gaussian(shape, dtype=np.float32, seed=0):
    x, y = np.random.default_rng(seed).standard_normal((2, *shape))
    return (x + 1j * y if np.dtype(dtype).kind == "c" else x).astype(dtype)
