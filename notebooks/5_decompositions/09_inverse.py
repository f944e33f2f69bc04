# %% [markdown]
# # Inverses and functions of a map
#
# Whatever can be done to a matrix can be done to a symmetric map, block by
# block. The work in this chapter lies at the edges: sectors that only one side
# has, blocks that are singular, and blocks that are nothing but rounding
# noise.
#
# ## Inverting and solving
#
# Elimination on a singular matrix seldom meets an exact zero. It divides by
# rounding noise instead, and returns entries like $10^{16}$. We can tell, by
# asking how much cancellation it takes to get $b$ out of $Ax$. The measure
# $|A||x|$ against $|b|$ does not mind a matrix that is merely badly scaled,
# such as $S$.

# %% tags=["export", "hide-input"] module="tenet.ops.linalg.inverse"
"""Inverses, linear systems and Cholesky factors."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.linalg import LinAlgError

from tenet.arguments import as_tolerance
from tenet.backends.numpy import drivers
from tenet.backends.protocol import Backend, TracingBackend, backend_of
from tenet.blocks.packing import Array
from tenet.dense.magnitude import vector_norm
from tenet.dense.powers import of_diagonals
from tenet.ops.composition import adjoint, common_packings, mirrored
from tenet.ops.linalg.eigh import ROUNDING, eigh, lower_hermitian
from tenet.ops.linalg.lowering import Axes, check_finite, frame_of, lower
from tenet.ops.linalg.polar import basis_free_svd
from tenet.structure.layout import (
    Structure,
    check_square,
    in_map_order,
    structure_of,
)
from tenet.tensor import (
    SymmetricTensor,
    as_array,
    check_tensor,
    derived,
    descending_from,
    stored,
    wrap,
    wrap_diagonal,
    wrap_spectrum,
)


# %% tags=["export"]
def solve_block(backend: Backend, a: Array, b: Array = None) -> tuple[Array]:
    """``inv(a) @ b``, or NaN if `a` is singular to working precision."""
    xp = backend.xp
    with np.errstate(all="ignore"):
        try:
            x = xp.linalg.inv(a) if b is None else xp.linalg.solve(a, b)
        except LinAlgError:
            return (np.full_like(a if b is None else b, np.nan),)
        if not x.size:
            return (x,)
        if b is None:
            terms, total = (abs(a.T) * abs(x)).sum(), 1.0
        else:
            share = abs(b) / xp.maximum(abs(b).max(), np.finfo(x.dtype).tiny)
            terms, total = (
                (share * (abs(a) @ abs(x))).sum(),
                (share * abs(b)).sum() / len(a) ** 0.5,
            )
        return (
            x
            * xp.where(
                terms * np.finfo(x.dtype).eps <= total / 4, 1, np.nan
            ).astype(x.dtype),
        )


def checked(t: SymmetricTensor, problem: str) -> SymmetricTensor:
    """`t`, unless it is concrete and some block has failed."""
    if not backend_of(stored(t)).is_traced(stored(t)):
        check_finite(t.structure, t.data, problem, LinAlgError)
    return t


def check_invertible(structure: Structure) -> None:
    if structure.rows.space != structure.cols.space:
        raise LinAlgError(
            f"a map from {structure.cols.space} to {structure.rows.space} has "
            "no inverse; see `pinv` and `lstsq`"
        )


SINGULAR = "the map is singular to working precision (see `pinv`, `lstsq`)"


def inv(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The inverse of the map ``repartition(t, *axes)``.

    Raises
    ------
    numpy.linalg.LinAlgError
        If it is singular to working precision. Under JAX traces, NaN.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.inv(4 * one).data
    array([0.25])
    """
    backend, structure, data = lower(t, axes)
    check_invertible(structure)
    result = in_map_order(mirrored(structure))
    if axes is None and t._diagonal is not None:
        with np.errstate(all="ignore"):
            inverse = wrap_diagonal(result, 1 / t._diagonal)
        return checked(descending_from(inverse, t), SINGULAR)
    (flat,) = backend.blockwise(solve_block, (data,), (structure.packing,))
    return checked(derived(result, flat, t), SINGULAR)


def check_right_side(a: SymmetricTensor, b: SymmetricTensor) -> None:
    check_tensor(a, b)
    lower(b, None)
    if a.codomain != b.codomain:
        raise ValueError(
            f"a @ x = b, but the codomains are {a.codomain} and {b.codomain}"
        )


def solve(a: SymmetricTensor, b: SymmetricTensor) -> SymmetricTensor:
    """The x with ``a @ x = b``, for an invertible map `a`; see `inv`."""
    check_right_side(a, b)
    _, structure, data = lower(a, None)
    check_invertible(structure)
    result = structure_of(a.provider, mirrored(structure).codomain + b.domain)
    dtype, backend = (
        np.promote_types(data.dtype, b.data.dtype),
        backend_of(data, b.data),
    )
    flats = data.astype(dtype), b.data.astype(dtype)
    (flat,) = backend.blockwise(
        solve_block, flats, common_packings(structure, b.structure)
    )
    return checked(derived(result, flat, a, b), SINGULAR)


def cholesky_block(backend: Backend, a: Array) -> tuple[Array]:
    try:
        return (backend.xp.linalg.cholesky(a),)
    except LinAlgError:
        return (a * np.nan,)


def cholesky(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The lower triangular L with ``L @ adjoint(L)`` equal to the map.

    Raises `numpy.linalg.LinAlgError` unless the map is positive definite.
    """
    backend, structure, data = lower_hermitian(t, axes, True, "cholesky")
    (flat,) = backend.blockwise(cholesky_block, (data,), (structure.packing,))
    return checked(
        wrap(in_map_order(structure), flat), "the map is not positive definite"
    )


# %%
from tenet import (
    IN,
    OUT,
    GradedSpace,
    Leg,
    allclose,
    dagger,
    from_matrices,
    identity,
    norm,
)
from tenet.symmetry import SU2, U1, SU2Sector

v = GradedSpace.new(SU2, {SU2Sector(0): 3, SU2Sector(1): 2})
a = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], seed=0)
b = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN), Leg(v, IN)], seed=1)
assert allclose(inv(a) @ a, identity(v)) and allclose(a @ solve(a, b), b)
factor = cholesky(a @ adjoint(a))
assert allclose(factor @ adjoint(factor), a @ adjoint(a))


def blocks(*matrices: Any) -> SymmetricTensor:
    space = GradedSpace.new(U1, dict(enumerate(map(len, matrices))))
    return from_matrices(
        [Leg(space, OUT), Leg(space, IN)], dict(enumerate(matrices))
    )


rank_two = np.arange(1, 10).reshape(3, 3) / 10
assert abs(np.linalg.inv(rank_two)).max() > 1e15  # NumPy does not complain
with np.testing.assert_raises_regex(LinAlgError, r"singular.*charge=1"):
    inv(blocks([[1]], rank_two))
assert inv(blocks(np.diag([1, 1e-30]))).data[-1] > 9e29

# %% [markdown]
# ## Powers and logarithms
#
# These call the [dense kernel](../6_numpy/06_expm.py), except on a
# diagonal tensor, where there is nothing to factorize. A whole power needs
# only products.

# %% tags=["export"] module="tenet.ops.linalg.powers"
"""Powers, roots and logarithms of a square map."""


def function_of(
    t: SymmetricTensor, axes: Axes, exponent: float | None, name: str
) -> SymmetricTensor:
    """A fractional power of a square map, or for None its logarithm."""
    backend, structure, data = lower(t, axes)
    check_square(structure, name)
    structure, packing = in_map_order(structure), structure.packing
    if axes is None and t._diagonal is not None:
        values = of_diagonals(t._diagonal, structure.rows.totals, exponent)
        result = wrap_diagonal(structure, values)
    else:
        if exponent is None or exponent < 0:
            # This refuses a singular map, or under a trace makes it NaN.
            inverse = inv(wrap(structure, backend.frozen(data))).data
            data = data * (1 + 0 * inverse)
        result = wrap(structure, backend.power(data, packing, exponent))
    return checked(descending_from(result, t), f"{name} has no finite value")


def sqrtm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal square root of a square map; see `matrix_power`.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 1}))
    >>> tenet.linalg.sqrtm(9 * one).data
    array([3.])
    """
    return function_of(t, axes, 0.5, "sqrtm")


def logm(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The principal logarithm of an invertible map; see `matrix_power`."""
    return function_of(t, axes, None, "logm")


def matrix_power(
    t: SymmetricTensor, exponent: float, axes: Axes = None
) -> SymmetricTensor:
    """A real power of the square map ``repartition(t, *axes)``.

    A real map with negative eigenvalues has complex fractional powers. Under
    a JAX trace the type cannot change, so the result is NaN unless `t` is
    complex.

    Raises
    ------
    numpy.linalg.LinAlgError
        If the result is not finite, as for a negative power of a singular map.
    """
    if isinstance(exponent, bool) or not isinstance(exponent, numbers.Real):
        raise TypeError(f"exponent must be a real number, not {exponent!r}")
    if not math.isfinite(exponent):
        raise ValueError(f"exponent must be finite, not {exponent}")
    if exponent != (whole := int(exponent)):
        return function_of(t, axes, float(exponent), "matrix_power")
    backend, structure, data = lower(t, axes)
    check_square(structure, "matrix_power")
    base = t if axes is None else wrap(structure, data)
    base = inv(base) if whole < 0 else base
    ones = np.ones(sum(structure.rows.totals), base.dtype)
    result = wrap_diagonal(in_map_order(structure), ones)
    if backend.name != "numpy":
        result = wrap(result.structure, backend.beside(result.data, data))
    with np.errstate(all="ignore"):
        for bit in f"{abs(whole):b}":
            result = result @ result @ base if bit == "1" else result @ result
    return checked(result, "matrix_power overflows")


# %% [markdown]
# The commonest use is to share $S$ evenly between the two halves of a split.
# The second is entropy, $-\operatorname{tr}\rho\ln\rho$.

# %%
from tenet.ops.contraction import trace
from tenet.ops.linalg.svd import svd

u, s, vh = svd(b / norm(b))
root = sqrtm(s)
assert allclose((u @ root) @ (root @ vh), b / norm(b))

rho = u @ s @ s @ adjoint(u)
weights = s.to_dense().diagonal() ** 2
assert np.isclose(-trace(rho @ logm(rho)), -weights @ np.log(weights))
assert allclose(matrix_power(matrix_power(a, 1 / 3), 3), a)

# %% [markdown]
# ## Any function of the spectrum
#
# For a Hermitian map, $f(A) = Vf(W)V^\dagger$ makes sense for any $f$, and for
# a diagonal one even $V$ is not needed. That is easily written by hand. The
# reason to have it in the library is its [derivative](../7_jax/10_funm.py),
# which a hand-made version gets wrong wherever two values are equal.

# %% tags=["export"] module="tenet.ops.linalg.funm"
"""A user's function of a spectrum."""


def apply(f: Callable[[Array], Any], values: Array) -> Array:
    """``f(values)``, as a like array of a type that tensors can hold."""
    found = as_array(f(values))
    if found.shape != values.shape:
        raise ValueError(
            f"f must return one number for each value, but it took the shape "
            f"{values.shape} to {found.shape}"
        )
    precision = values.dtype.char
    complex_ = found.dtype.kind == "c"
    return found.astype(precision.upper() if complex_ else precision.lower())


def traced_funm(
    backend: Backend, structure: Structure, data: Array, f: Any
) -> Array:
    """The buffer of `funm` where values are hidden; NaN for a wrong map."""
    frozen = backend.frozen(data)
    mirror = backend.adjoint(frozen, structure.packing)
    limit = 2 * ROUNDING[data.dtype.char.lower()] * backend.norm(frozen)
    hermitian = backend.xp.where(
        backend.norm(frozen - mirror) <= limit, (frozen + mirror) / 2, np.nan
    )
    return cast("TracingBackend", backend).funm(
        data, hermitian, structure.packing, lambda w: apply(f, w)
    )


def diagonal_of(t: SymmetricTensor) -> Array | None:
    """The values of a NumPy map, real if possible; None unless diagonal."""
    values = t._diagonal
    if values is None:
        values = t.data[t.structure.packing.diagonal]
        if np.count_nonzero(values) < np.count_nonzero(t.data):
            return None
    limit = ROUNDING[values.dtype.char.lower()] * vector_norm(values)
    is_real = vector_norm(values.imag.copy()) <= limit
    return (values.real if is_real else values).copy()


# %% [markdown]
# Concrete values need no such care, and take the plain way.


# %% tags=["export"]
def funm(
    t: SymmetricTensor, f: Callable[[Array], Any], axes: Axes = None
) -> SymmetricTensor:
    """``V @ f(W) @ adjoint(V)`` for a Hermitian or diagonal map.

    `f` takes an array of eigenvalues, and treats each on its own. They are
    real, unless a diagonal map has complex ones. Under JAX, write `f` with
    ``jax.numpy``; the first and second derivatives are then exact at
    degeneracy too, also in whatever `f` closes over.

    Raises
    ------
    ValueError
        If the map is neither Hermitian nor diagonal, or if `f` is not finite
        on its spectrum. Under a JAX trace, NaN.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 2})
    >>> h = tenet.from_dense([[0, 2], [2, 0]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.funm(h, np.sign).to_dense().round(12) + 0
    array([[0., 1.],
           [1., 0.]])
    """
    if not callable(f):
        raise TypeError(f"f must be a function of an array, not {f!r}")
    backend, structure, data = lower(t, axes)
    check_square(structure, "funm")
    square, vectors = in_map_order(structure), None
    if not data.size:
        return wrap(square, data)
    if backend.is_traced(data):
        return wrap(square, traced_funm(backend, square, data, f))
    host = (t if axes is None else wrap(square, data)).to_backend("numpy")
    if (values := diagonal_of(host)) is None:
        _, _, hermitian = lower_hermitian(host, None, True, "funm")
        w, vectors = eigh(wrap(square, hermitian), check=False)
        values = diagonal_of(w)
    found = apply(f, backend.beside(values, data))
    if not backend_of(found).is_traced(found):
        found = backend.beside(np.asarray(found), data)
    middle = frame_of(square).middle if vectors is not None else square
    result = checked(wrap_diagonal(middle, found), "f is NaN or Inf")
    if vectors is not None:
        return vectors @ result @ adjoint(vectors)
    result = result.astype(np.promote_types(result.dtype, data.dtype))
    return descending_from(result, t)


# %% [markdown]
# A typical use is the inverse that a simulation can afford: $1/s$ for large
# values, and gently zero for those below $10^{-6}$.

# %%
steep = blocks(np.diag([1, 1e-3, 1e-9]))
softened = funm(steep, lambda s: s / (s * s + 1e-12))
print(softened.to_dense().diagonal())
assert allclose(funm(rho, np.sqrt), sqrtm(rho))

# %% [markdown]
# ## Rank, and the pseudo-inverse
#
# "Small" must mean small against the largest value of *any* sector. Judged on
# its own, a block of pure noise looks perfectly healthy, and inverting it
# would turn that noise into the largest part of the answer.

# %% tags=["export"] module="tenet.ops.linalg.pinv"
"""Spectra without vectors, and what depends on the numerical rank."""


def values_block(backend: Backend, a: Array, hermitian: bool) -> tuple[Array]:
    if backend.name == "numpy":
        return (drivers.values(a, hermitian),)
    linalg = backend.xp.linalg
    return (linalg.eigvalsh(a) if hermitian else linalg.svdvals(a),)


def values_of(
    backend: Backend, structure: Structure, data: Array, hermitian: bool
) -> SymmetricTensor:
    if backend.is_traced(data):  # derivatives need the vectors
        full = backend.eigh if hermitian else backend.svd
        values = full(data, structure.packing, None)[0 if hermitian else 1]
    else:
        (values,) = backend.blockwise(
            values_block, (data,), (structure.packing,), hermitian
        )
    return wrap_spectrum(frame_of(structure).middle, values, data)


def svdvals(t: SymmetricTensor, axes: Axes = None) -> SymmetricTensor:
    """The S of `svd`, without the vectors."""
    return values_of(*lower(t, axes), hermitian=False)


def eigvalsh(
    t: SymmetricTensor, axes: Axes = None, *, check: bool = True
) -> SymmetricTensor:
    """The W of `eigh`, without the vectors."""
    return values_of(
        *lower_hermitian(t, axes, check, "eigvalsh"), hermitian=True
    )


def as_rtol(rtol: float | None, structure: Structure, data: Array) -> float:
    """A user's relative cutoff, or the default for this map."""
    if rtol is not None:
        return as_tolerance(rtol, "rtol")
    size = max(structure.rows.dim, structure.cols.dim)
    eps = float(np.finfo(data.dtype).eps)
    # Otherwise a long enough block would have no rank at all.
    return float(min(size * eps, eps**0.5))


def above_cutoff(s: SymmetricTensor, rtol: float) -> tuple[Array, Array]:
    """The values of a diagonal tensor, and which of them count as non-zero."""
    values = (
        s.data[s.structure.packing.diagonal].real
        if s._diagonal is None
        else s._diagonal
    )
    return values, values > rtol * values.max(initial=0)


def rank(
    t: SymmetricTensor, axes: Axes = None, *, rtol: float | None = None
) -> Any:
    """The dense rank: the qdims of the values above `rtol` of the largest.

    By default `rtol` is the machine epsilon times the larger dense dimension,
    but no more than the root of the epsilon. Under a JAX trace the result is
    a float, so that it can be NaN.
    """
    backend, structure, data = lower(t, axes)
    s = values_of(backend, structure, backend.frozen(data), False)
    values, large = above_cutoff(s, as_rtol(rtol, structure, data))
    qdims = structure.labels.qdims.repeat(s.legs[0].space.degeneracies)
    if backend.is_traced(values):
        qdims = qdims.astype(values.dtype)
        return (backend.xp.where(large, qdims, 0) + 0 * values).sum()
    return backend.xp.where(large, qdims, 0).sum() if qdims.size else 0


def cond(t: SymmetricTensor, axes: Axes = None) -> Any:
    """The largest singular value of the dense map over its smallest."""
    backend, structure, data = lower(t, axes)
    s = values_of(backend, structure, data, False)
    bond = s.legs[0].space
    # A multiplet that the bond lacks has a dimension of at least 1.
    shorter = min(structure.rows.dim, structure.cols.dim)
    if not bond.sectors or bond.dim < shorter - 0.5:
        return math.inf  # the dense map has zeros that no block accounts for
    values, _ = above_cutoff(s, 0)
    with np.errstate(all="ignore"):
        return backend.xp.where(
            values.min() == 0, np.inf, values.max() / values.min()
        )[()]


def pseudo_inverse_factors(
    t: SymmetricTensor, axes: Axes, rtol: float | None
) -> tuple[SymmetricTensor, SymmetricTensor]:
    """Two maps whose product is the pseudo-inverse."""
    _, structure, data = lower(t, axes)
    rtol = as_rtol(rtol, structure, data)
    u, s, vh = basis_free_svd(wrap(structure, data), None, rtol)
    values, large = above_cutoff(s, rtol)
    keep, fill = (
        wrap_diagonal(s.structure, x.astype(s.dtype)) for x in (large, ~large)
    )
    # Inverting S as a matrix lets it carry its tangent under JAX.
    if s._diagonal is None:
        inverse = keep @ inv(keep @ s @ keep + fill)
    else:
        inverse = wrap_diagonal(
            s.structure, large / np.where(large, values, 1)
        )
    return adjoint(vh) @ inverse, adjoint(u)


def pinv(
    t: SymmetricTensor, axes: Axes = None, *, rtol: float | None = None
) -> SymmetricTensor:
    """The Moore-Penrose inverse; one cutoff for all sectors, as in `rank`.

    Examples
    --------
    >>> v = GradedSpace.new(U1, {0: 1, 1: 1})
    >>> t = tenet.from_dense([[2, 0], [0, 1e-20]], [Leg(v, OUT), Leg(v, IN)])
    >>> tenet.linalg.pinv(t).data
    array([0.5, 0. ])
    """
    left, right = pseudo_inverse_factors(t, axes, rtol)
    return left @ right


def lstsq(
    a: SymmetricTensor, b: SymmetricTensor, *, rtol: float | None = None
) -> SymmetricTensor:
    """The smallest x that minimises ``norm(a @ x - b)``; see `pinv`."""
    check_right_side(a, b)
    left, right = pseudo_inverse_factors(a, None, rtol)
    return left @ (right @ b)


# %%
import scipy.linalg

noisy = blocks(rank_two, [[1e-20]])
assert rank(noisy) == 2 and cond(noisy) > 1e16
assert np.allclose(pinv(noisy).to_dense(), scipy.linalg.pinv(noisy.to_dense()))

tall = dagger(b)
target = SymmetricTensor.random(tall.legs, seed=2)
residual = tall @ lstsq(tall, target) - target
assert norm(b @ residual) < 1e-12  # what is left is orthogonal to the columns

# %% [markdown]
# ## Exercises
#
# 1. Find the isometry of the polar decomposition of `tall` with
#    `matrix_power`.

# %% tags=["hide-cell"]
from tenet.ops.linalg.polar import polar

assert allclose(tall @ matrix_power(b @ tall, -0.5), polar(tall)[0])

# %% [markdown]
# 2. That formula squares something. What, and why should you care?

# %% tags=["hide-cell"]
# The condition number, so it loses twice as many digits as `polar` does.
assert np.isclose(cond(b @ tall), cond(tall) ** 2)
