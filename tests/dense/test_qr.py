"""What only the QRs in NumPy promise; tests/tiny/test_qr.py has the rest."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.dense.qr_checks import IN_NUMPY, check_qr, each, gaussian


@each(IN_NUMPY)
@given(
    shape=st.tuples(st.integers(0, 7), st.integers(0, 7)),
    rank=st.integers(0, 7),
    dtype=st.sampled_from("fdFD"),
    power=st.sampled_from([-1.03, -0.9, 0, 0.9]),
)
def test_numpy_takes_any_shape_and_precision(qr, shape, rank, dtype, power):
    m, n = shape
    a = gaussian((m, rank), dtype) @ gaussian((rank, n), dtype, seed=1)
    a *= 2.0 ** int(power * np.finfo(dtype).maxexp)
    q, r = qr(a)
    assert q.dtype == a.dtype
    check_qr(a, q, r)


@each(IN_NUMPY)
def test_numpy_factors_integers_in_double_precision(qr):
    assert qr(np.int8([[-128], [1]]))[0].dtype == np.float64
