# %% [markdown]
# # Inside the SVD
#
# Most of a simulation's time goes into SVDs, so it pays to open this one up.
# The standard algorithm has three stages:
#
# 1. Householder reflections from both sides make $A$ *bidiagonal*,
#    $A = QBP^\dagger$.
# 2. An iteration diagonalises $B$. Now the singular values are known.
# 3. $Q$ and $P$ carry the vectors of $B$ back to those of $A$.
#
# A truncation looks at the values and then throws most vectors away. So we
# stop after the second stage, and return the values together with a function
# that finishes the job for any rank.
#
# ## Small matrices, and a second opinion
#
# For stage two, LAPACK has QR iteration (in `gesvd`) and divide and conquer.
# The second is the faster above some 30 rows, but once in many millions
# of calls it fails to converge. `gesvd` is the one for small blocks, and it
# takes over whenever the other gives up.
#
# Fortran stores matrices by columns, so it reads our row-major $A$ as $A^T$.
# No copy is needed to mend that. If $A^T = XSY$ then $A = Y^TSX^T$, and
# reading LAPACK's outputs by rows transposes them back.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.svd"
"""The SVD of one NumPy matrix, which is finite and is never written to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.linalg import LinAlgError

from tenet.backends.numpy.drivers import (
    PANEL,
    eigh,
    eigh_in_place,
    is_small,
    orthonormal,
    probe,
    qr,
)
from tenet.backends.numpy.lapack import INTEGERS, call, scratch, wrapped
from tenet.blocks.packing import Matrix
from tenet.dense.magnitude import sum_of_squares
from tenet.dense.scaling import exponent_of, rescaled

# %% tags=["export"]
# The values, and a function from a rank to that many vectors of each side.
Staged: TypeAlias = tuple[Matrix, Callable[[int], tuple[Matrix, Matrix]]]
Factors: TypeAlias = tuple[Matrix, Matrix, Matrix]


def by_qr_iteration(a: Matrix) -> Factors:
    if not a.size:
        return a[:, :0], np.empty(0, a.real.dtype), a[:0]
    x, s, y, info = wrapped("gesvd", a.dtype.char)(a.T, 1, 0)
    if info:
        raise LinAlgError("the SVD did not converge with any driver")
    return y.T, s, x.T


def by_divide_and_conquer(a: Matrix) -> Factors:
    (m, n), k, char = a.shape, min(a.shape), a.dtype.char
    u, vh = np.empty((m, k), char), np.empty((k, n), char)
    s = np.empty(k, char.lower())
    work: Any = scratch(4 * k * k + 7 * k + m + n, char, PANEL * k)
    if char.isupper():
        work += (np.empty(k * (5 * k + 2 * max(m, n) + 7), s.dtype),)
    outputs = s, vh, n, u, k, *work, np.empty(8 * k, INTEGERS)
    failed = call("gesdd", char, b"S", n, m, a.copy(), n, *outputs)
    if failed or not (orthonormal(u.T) and orthonormal(vh)):
        return by_qr_iteration(a)
    return u, s, vh


def finished(u: Matrix, s: Matrix, vh: Matrix) -> Staged:
    return s, lambda rank: (u[:, :rank], vh[:rank])


# %% [markdown]
# ## Only a corner
#
# Stage two is far cheaper without vectors, so a truncation gets the values
# first. When it comes back for the $k$ leading vectors, a decaying spectrum
# has a gift for us. Bidiagonalising is the Lanczos method in disguise, and
# Lanczos finds the largest values first: their vectors live in the top left
# corner of $B$. Each row beyond the $k$-th shrinks what is left of them by
# about $(\sigma_j/\sigma_k)^2$.
#
# That tells us which corner to try, and the result is easy to check. The
# corner's values must be the largest of $B$, and its vectors must have died
# out, to rounding, at the one entry that joins the corner to the rest.


# %% tags=["export"]
def bidiagonal_values(diagonal: Matrix, above: Matrix) -> Matrix:
    s, char, unused = diagonal.copy(), diagonal.dtype.char, (0, 1) * 3
    arguments = s, above.copy(), *unused, np.empty(4 * len(s), char)
    if call("bdsqr", char, b"U", len(s), 0, 0, 0, *arguments):
        raise LinAlgError("the singular values did not converge")
    return s


def corner(diagonal: Matrix, above: Matrix, size: int) -> Factors:
    """The SVD of the first `size` rows and columns of a bidiagonal matrix."""
    s, char = diagonal[:size].copy(), diagonal.dtype.char
    x, y = np.empty((2, size, size), char)
    work, _ = scratch(3 * size * size + 4 * size, char)
    outputs = x, size, y, size, s, 0, work, np.empty(8 * size, INTEGERS)
    failed = call("bdsdc", char, b"U", b"I", size, s, above.copy(), *outputs)
    if failed or not (orthonormal(x) and orthonormal(y)):
        b = np.diag(diagonal[:size]) + np.diag(above[: size - 1], 1)
        return by_qr_iteration(b)
    return x.T, s, y.T


def enough(diagonal: Matrix, above: Matrix, s: Matrix, rank: int) -> Factors:
    """A corner that holds the leading `rank` vectors, given all values."""
    rounding = np.finfo(s.dtype).eps * s[0]
    left = s[rank - 1] * np.cumprod((s[rank:] / (s[rank - 1] or 1)) ** 2)
    size = rank + 4 + int(1.7 * np.count_nonzero(left > rounding))
    if size < 0.9 * len(s):
        x, found, _ = factors = corner(diagonal, above, size)
        leak = abs(above[size - 1] * x[-1, :rank]).max()
        if (
            leak <= rounding
            and abs(found - s[:size])[:rank].max() <= 16 * rounding
        ):
            return factors
    return corner(diagonal, above, len(s))


# %% [markdown]
# ## The three stages
#
# Only for a large matrix is it worth calling the stages one by one. From here
# on $A$ is $m\times n$ with $m\le n$; the other case is its transpose. If it
# is much wider than high, a QR first reduces it to a square. `whole` promises
# that all the vectors will be wanted.


# %% tags=["export"]
def by_bidiagonal(a: Matrix, whole: bool) -> Staged:
    (m, n), char = a.shape, a.dtype.char
    if 5 * n >= 8 * m:
        q, r = qr(a.T)
        s, inner = by_bidiagonal(r.T, whole)
        return s, lambda rank: ((found := inner(rank))[0], found[1] @ q.T)

    packed, real = a.copy(), char.lower()
    (d, e), (tau_q, tau_p) = np.zeros((2, m), real), np.empty((2, m), char)
    work = scratch(PANEL * (m + n + 2 * PANEL), char)
    narrow = work[0], 16 * (m + n)  # panels of 16 columns stay in the cache
    call("gebrd", char, n, m, packed, n, d, e, tau_q, tau_p, *narrow)
    known = corner(d, e, m) if whole else None
    s = known[1] if known else bidiagonal_values(d, e)

    def vectors(rank: int) -> tuple[Matrix, Matrix]:
        u, vh = np.zeros((m, rank), char), np.zeros((rank, n), char)
        if rank:
            x, _, y = known or enough(d, e, s, rank)
            size = len(x)
            # Signs that do not depend on the corner, nor thus on the rank.
            signs = np.copysign(1, y[:rank] @ probe(size, real)[0])
            u[:size], vh[:, :size] = (
                y[:rank].T * signs,
                (x[:, :rank] * signs).T,
            )
            # Reflectors beyond the corner would meet only zeros.
            by_q = n, rank, size, packed, n, tau_q, vh, n
            by_p = rank, m - 1, size - 1, packed[1:], n, tau_p, u[1:], rank
            call("ormqr", char, b"L", b"N", *by_q, *work)
            call("ormlq", char, b"R", b"N", *by_p, *work)
        return u, vh

    return s, vectors


# %%
rng = np.random.default_rng(0)
x, y = (
    np.linalg.qr(rng.normal(size=(120, 100, 2)) @ [1, 1j])[0] for _ in "xy"
)
for decay in 1, 0.95, 0.7:
    a = x[:100] * decay ** np.arange(100) @ y.T
    s, vectors = by_bidiagonal(a, whole=False)
    u, vh = vectors(30)
    assert abs(s - np.linalg.svd(a, compute_uv=False)).max() < 1e-14
    assert abs(a @ vh.conj().T - u * s[:30]).max() < 1e-14
    assert abs(u.conj().T @ a - s[:30, None] * vh).max() < 1e-14

# %% [markdown]
# ## A shortcut, and how far it can be trusted
#
# The eigenvectors of $AA^\dagger$ are the left singular vectors, and a
# Hermitian eigenproblem costs half an SVD. Every textbook warns against this,
# and rightly. Rounding errors of size $\varepsilon\sigma_\max^2$ wipe out half
# the digits of the small values.
#
# But the warning is about *small* values. For those within a modest factor of
# the largest, the errors grow only by the square of that factor. So we take
# just those from the eigenproblem. The remaining rows of $U^\dagger A$ form a
# small matrix, which has not been squared, and it gets an SVD of its own.
# Rounding leaves its right vectors not quite orthogonal to the others. Mending
# that moves $A$ by no more than rounding, since a vector is off only as far as
# its value is small.

# %% tags=["export"]
TRUSTED = 6  # values down to the largest over this come from the eigenproblem


def by_gram(a: Matrix, whole: bool) -> Staged:
    w, basis = eigh_in_place(a.conj() @ a.T) or eigh(a @ a.conj().T)
    w, basis = w[::-1], np.ascontiguousarray(basis.T[::-1]).T
    good = int(np.count_nonzero(w > w[0] / TRUSTED**2))
    small, inner = staged(basis[:, good:].conj().T @ a, whole)
    s = np.minimum.accumulate(np.append(np.sqrt(w[:good]), small))

    def vectors(rank: int) -> tuple[Matrix, Matrix]:
        u, vh = (
            basis[:, : min(rank, good)],
            np.empty((rank, a.shape[1]), a.dtype),
        )
        top = np.matmul(u.conj().T, a, vh[:good])
        top /= s[: len(top), None]
        if rank <= good:
            return u, vh
        x, vh[good:] = inner(rank - good)
        overlap = vh[good:] @ top.conj().T
        if sum_of_squares(overlap.ravel()) < np.finfo(a.dtype).eps:
            vh[good:] -= overlap @ top
        else:  # values near zero, whose vectors may point anywhere
            q, r = qr(vh.T)
            vh[good:] = (q * np.copysign(1, r.diagonal().real)).T[good:]
        return np.vstack([u.T, x.T @ basis[:, good:].T]).T, vh

    return s, vectors


# %% [markdown]
# This is right for any matrix, but it saves time only if most values are
# large. We can tell beforehand. The ratio $(\sum\sigma^2)^2/\sum\sigma^4$
# counts the large values, and a few rows of $AA^\dagger$ are enough to
# estimate it.


# %% tags=["export"]
def is_large(a: Matrix) -> bool:
    """Whether a few more calls are cheap beside the arithmetic."""
    return bool(min(a.shape) >= 24 and a.size * min(a.shape) >= 100**3)


def looks_flat(a: Matrix, squares: float) -> bool:
    rows = a[:: len(a) // 12].conj() @ a.T
    fourths = sum_of_squares(rows.ravel()) * len(a) / len(rows)
    return bool(squares**2 > 0.3 * len(a) * fourths)


def staged(a: Matrix, whole: bool = False) -> Staged:
    """The descending singular values, and a way to get their vectors."""
    if not is_large(a):
        return finished(*svd(a))
    if a.shape[0] > a.shape[1]:
        s, vectors = staged(a.T, whole)
        return s, lambda rank: ((found := vectors(rank))[1].T, found[0].T)
    squares = float(sum_of_squares(a.ravel("K")))
    if not 1e-15 < squares < 1e15 and abs(exponent := exponent_of(a)) > 1:
        s, vectors = staged(rescaled(a, -exponent), whole)
        with np.errstate(over="ignore"):
            return rescaled(s, exponent), vectors
    return (by_gram if looks_flat(a, squares) else by_bidiagonal)(a, whole)


def svd(a: Matrix) -> Factors:
    """The compact ``a = u @ diag(s) @ vh``, with `s` descending."""
    if is_small(a):
        return by_qr_iteration(a)
    if not is_large(a):
        return by_divide_and_conquer(a)
    s, vectors = staged(a, whole=True)
    u, vh = vectors(len(s))
    return u, s, vh


# %% [markdown]
# Here is the hardest case for the shortcut: a spectrum that is flat enough to
# choose it, with a tail that falls to nothing. The textbook method loses the
# tail. Ours is as good as LAPACK all the way down.

# %%
exact = np.r_[np.linspace(1, 0.3, 70), np.geomspace(0.1, 1e-18, 30)]
x, y = (np.linalg.qr(rng.normal(size=(100, 100)))[0] for _ in "xy")
a = x * exact @ y
assert looks_flat(a, exact @ exact)
u, s, vh = svd(a)
textbook = np.sqrt(abs(np.linalg.eigvalsh(a @ a.T)[::-1]))

assert abs(s - exact).max() < 1e-14 and abs(textbook - exact).max() > 1e-9
assert abs(u * s @ vh - a).max() < 1e-14
assert abs(vh @ vh.T - np.eye(100)).max() < 1e-14

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
lapack = np.linalg.svd(a, compute_uv=False)
for name, found in ("eigh of AA†", textbook), ("LAPACK", lapack), ("tenet", s):
    ax.loglog(exact, abs(found - exact).clip(1e-18), ".", label=name)
ax.set(xlabel="singular value", ylabel="its error")
ax.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Does a square Gaussian matrix count as flat? How many of its values does
#    the shortcut trust?

# %% tags=["hide-cell"]
gaussian = rng.normal(size=(200, 200))
s = svd(gaussian)[1]
assert looks_flat(gaussian, s @ s)
assert 0.75 < np.mean(s > s[0] / TRUSTED) < 0.85  # by the quarter-circle law

# %% [markdown]
# 2. Force the shortcut on a steep spectrum. Is it wrong, or only slow?

# %% tags=["hide-cell"]
# Only slow: it finds three values, and hands the other 97 to a real SVD.
steep = 0.5 ** np.arange(100)
assert abs(by_gram(x * steep @ y, True)[0] - steep).max() < 1e-14
