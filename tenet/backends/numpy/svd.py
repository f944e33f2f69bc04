# Exported from notebooks/6_numpy/03_svd.py
"""The SVD of one NumPy matrix, which is finite and is never written to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tenet.backends.numpy import lapack
from tenet.backends.numpy.lapack import Triple
from tenet.blocks.packing import Matrix
from tenet.dense.magnitude import polar_form, sum_of_squares
from tenet.dense.scaling import exponent_of, rescaled

SVD_COST = 45  # in matrix products of the same size
SMALL = 900  # entries; below this, divide and conquer gains nothing


def _is_large(a: Matrix) -> bool:
    """Whether a few more calls are cheap beside the arithmetic."""
    return bool(min(a.shape) >= 24 and a.size * min(a.shape) >= 100**3)


def _with_fixed_phases(u: Matrix, s: Matrix, vh: Matrix) -> Triple:
    """The same SVD, with phases that do not depend on the method."""
    phases, _ = polar_form(lapack.probe(len(u), u.dtype.char)[0] @ u)
    u *= phases.conj()
    vh *= phases[:, None]
    return u, s, vh


def svd(a: Matrix) -> Triple:
    """The compact ``a = u @ diag(s) @ vh``, with `s` descending."""
    if a.size <= SMALL:
        x, s, y = lapack.gesvd(a.T)
        return y.T, s, x.T
    x, s, y = lapack.gesdd(a.T)
    return _with_fixed_phases(y.T, s, x.T) if _is_large(a) else (y.T, s, x.T)


@dataclass
class KnownSvd:
    """An SVD whose vectors are all there."""

    u: Matrix
    s: Matrix
    vh: Matrix

    def leading(self, rank: int) -> Triple:
        """``u, s, vh`` of the `rank` largest values."""
        return self.u[:, :rank], self.s[:rank], self.vh[:rank]


def _svd_of_corner(d: Matrix, e: Matrix, s: Matrix, rank: int) -> Triple:
    """The SVD of a corner of B that holds its leading `rank` vectors."""
    rounding = np.finfo(s.dtype).eps * s[0]
    left = s[rank - 1] * np.cumprod((s[rank:] / (s[rank - 1] or 1)) ** 2)
    size = rank + 4 + int(1.7 * np.count_nonzero(left > rounding))
    if size < 0.9 * len(s):
        x, found, y = lapack.bdsdc(d[:size], e)
        leak = abs(e[size - 1] * x[-1, :rank]).max()
        error = abs(found - s[:size])[:rank].max()
        if leak <= rounding and error <= 16 * rounding:
            return x, found, y
    return lapack.bdsdc(d, e)


class StagedSvd:
    """An SVD that has its values `s`, and finds vectors when asked."""

    def __init__(self, a: Matrix) -> None:
        """Stages one and two."""
        self.rows, self.transposed = max(a.shape), a.shape[0] <= a.shape[1]
        a, exponent = a.T if self.transposed else a, 0
        if not 1e-15 < sum_of_squares(a.ravel("K")) < 1e15:
            exponent = int(exponent_of(a))
            a = rescaled(a, -exponent)
        self.qr = lapack.geqrf(a) if 5 * len(a) >= 8 * a.shape[1] else None
        if self.qr:
            a = np.triu(self.qr[0][: a.shape[1]])
        self.packed, self.d, self.e, self.tau_q, self.tau_p = lapack.gebrd(a)
        self.scaled = lapack.bdsqr(self.d, self.e)
        self.s = rescaled(self.scaled, exponent) if exponent else self.scaled

    def leading(self, rank: int) -> Triple:
        """Stage three: ``u, s, vh`` of the `rank` largest values."""
        (m, n), dtype = self.packed.shape, self.packed.dtype
        u = np.zeros((m, rank), dtype, "F")
        vh = np.zeros((rank, n), dtype, "F")
        if rank:
            x, _, y = _svd_of_corner(self.d, self.e, self.scaled, rank)
            size = len(x)  # reflectors beyond it would meet only zeros
            u[:size], vh[:, :size] = x[:, :rank], y[:rank]
            lapack.ormqr(self.packed, self.tau_q[:size], u)
            lapack.ormlq(self.packed[:, 1:], self.tau_p[: size - 1], vh[:, 1:])
        if self.qr:
            u, top = np.zeros((self.rows, rank), dtype, "F"), u
            u[:m] = top
        if self.qr and rank:
            lapack.ormqr(*self.qr, u)
        u, vh = (vh.T, u.T) if self.transposed else (u, vh)
        return _with_fixed_phases(u, self.s[:rank], vh)


def values_first(a: Matrix) -> KnownSvd | StagedSvd:
    """An SVD of which only some vectors may be wanted."""
    return StagedSvd(a) if _is_large(a) else KnownSvd(*svd(a))


def singular_values(a: Matrix) -> Matrix:
    """The descending singular values, for a caller who wants no vectors."""
    if a.size <= 4 * SMALL:
        return lapack.gesvd(a.T, vectors=False)[1]
    return StagedSvd(a).s
