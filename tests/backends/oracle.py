"""Hold a backend to the reference, on spectra that may be ill-conditioned.

The tolerance is `rounding` of the norm, times the condition of the result.
"""

import numpy as np

import tenet
from tenet import SymmetricTensor, adjoint, linalg, norm
from tests.examples import rounding
from tests.operations import eigh_product, leaves, product, svd_product


def check_against_reference(run, function, t, condition=1.0):
    """``run(function, t)`` must be what the reference makes of `t`."""
    with tenet.reference():
        expected = function(t)
    for a, b in zip(leaves(run(function, t)), leaves(expected), strict=True):
        if isinstance(b, SymmetricTensor):
            assert a.legs == b.legs
            a, b = tenet.to_vector(a), tenet.to_vector(b)
        size = max(np.linalg.norm(b), norm(t))
        assert np.linalg.norm(a - b) <= rounding(t) * condition * size


def directly(function, t):
    return function(t)


def of_any_map(t):
    """Results that change no more than `t` does, whatever its spectrum."""
    u, s, vh = linalg.svd(t)
    (q, r), (ell, p) = linalg.qr(t), linalg.lq(t, positive=True)
    w, modulus = linalg.polar(t)
    return (
        (svd_product(u, s, vh), linalg.svdvals(t)),
        (adjoint(u) @ u, vh @ adjoint(vh), adjoint(q) @ q, p @ adjoint(p)),
        (product(q, r), product(ell, p), w @ modulus, modulus),
        linalg.polar(t, side="right")[1],
    )


def of_a_hermitian_map(t):
    """Likewise, for a Hermitian map whose values are at most 1."""
    w, v = linalg.eigh(t)
    return (
        (eigh_product(w, v), adjoint(v) @ v, linalg.eigvalsh(t)),
        (linalg.expm(t, alpha=-1j), linalg.funm(t, lambda x: x * x - x)),
    )


def of_a_map_near_one(t):
    """For a map within 1/2 of a multiple of the identity: condition 3."""
    return (
        (linalg.inv(t), linalg.pinv(t), linalg.solve(t, adjoint(t))),
        (linalg.sqrtm(t), linalg.logm(t), linalg.matrix_power(t, -1.5)),
        (linalg.expm(t), linalg.polar(t), linalg.qr(t, positive=True)),
    )


def near_one(t):
    """From a square map whose values are at most 1."""
    return tenet.identity(t.codomain, t.dtype) + t / 2
