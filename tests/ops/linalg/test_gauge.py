"""Fixed phases and signs."""

import numpy as np
from hypothesis import assume, given

import tenet
from tenet import adjoint, linalg
from tests.examples import DOUBLES, assert_close, splits


@given(splits(ranks=(2, 4), dtypes=DOUBLES))
def test_fixed_gauges_do_not_depend_on_a_phase(split):
    t = tenet.repartition(split[0], *split[1])
    assume(t.data.size)
    (u, s, vh), (x, _, _) = (
        linalg.svd(z * t, fix_phases=True) for z in (1, -1j)
    )
    assert_close(u @ s @ vh, t)
    assert_close(u, x, 1e-9)
    for b in tenet.to_matrices(u).values():
        assert np.allclose(
            b[abs(b).argmax(0), range(b.shape[1])], abs(b).max(0)
        )
    for factor in (
        linalg.qr(t, positive=True)[1],
        linalg.lq(t, positive=True)[0],
    ):
        assert all(
            np.allclose(b.diagonal(), abs(b.diagonal()))
            for b in tenet.to_matrices(factor).values()
        )
    if t.structure.rows.space == u.domain[0].space:
        assert_close(linalg.eigh(-t @ adjoint(t), fix_phases=True)[1], u, 1e-7)
    assert_close(linalg.svd_truncated(t, cutoff=0, fix_phases=True)[0], u)
