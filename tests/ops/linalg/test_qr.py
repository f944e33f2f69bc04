"""The choice of a QR kernel."""

import numpy as np
import pytest
from hypothesis import given

import tenet
from tenet import adjoint, linalg
from tests.examples import GROUPS, assert_close, assert_isometry, splits


@pytest.mark.parametrize("method", ["mgs", "hqr", "tiny_mgs", "tiny_hqr"])
@given(split=splits(GROUPS, dtypes=[float, np.float32]))
def test_other_qr_kernels(method, split):
    (q, r), (ell, p) = (
        f(*split, method=method) for f in (linalg.qr, linalg.lq)
    )
    if split[0].data.size:
        assert q.dtype == (np.float32 if "tiny" in method else split[0].dtype)
    for product in q @ r, ell @ p:
        assert_close(product, tenet.repartition(split[0], *split[1]))
    assert_isometry(q)
    assert_isometry(adjoint(p))
