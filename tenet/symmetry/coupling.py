# Exported from notebooks/3_symmetries/07_sun.py
"""Clebsch-Gordan coefficients of SU(N), in a canonical gauge."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse

from tenet import limits
from tenet.blocks.packing import Indices, Matrix
from tenet.cache import cached_arrays
from tenet.symmetry.gelfand_tsetlin import (
    Dynkin,
    dimension,
    fitting,
    irrep_of,
    weight_code,
)

SMALLEST_PIVOT = 1e-8  # rounding could turn the sign of one much smaller


def _raising(
    a: Dynkin, b: Dynkin, states: Indices, above: Indices | None = None
) -> scipy.sparse.csc_array:
    """The raising operators on some states of ``a ⊗ b``, stacked.

    There is a row for each state of `above` and, within that, each
    operator. By default `above` holds just the states that are reached.
    """
    x, y = irrep_of(a), irrep_of(b)
    i, j = np.divmod(states, y.dim)
    amplitudes = np.hstack([x.amplitudes[i], y.amplitudes[j]])
    on_a = x.images[i] * y.dim + j[:, None]
    images = np.hstack([on_a, y.images[j] + y.dim * i[:, None]])
    used = amplitudes > 0
    above = np.unique(images[used]) if above is None else above
    roots = x.roots[used.nonzero()[1] % len(x.roots)]
    rows = above.searchsorted(images[used]) * len(a) + roots
    starts = np.append(0, used.sum(axis=1).cumsum())
    shape = len(above) * len(a), len(states)
    return scipy.sparse.csc_array((amplitudes[used], rows, starts), shape)


def null_space(operator: scipy.sparse.csc_array, guess: Matrix) -> Matrix:
    """An orthonormal basis of a null space as large as `guess`."""
    gram = (operator.T @ operator).tocsc()
    diagonal = gram.diagonal()
    gram.setdiag(diagonal + 1e-12 * diagonal.max())
    factors = scipy.sparse.linalg.splu(gram, "MMD_AT_PLUS_A", 0)
    for _ in range(3):
        guess = np.linalg.qr(factors.solve(guess))[0]
    return guess


class Tops(NamedTuple):
    """``values[n, copy]`` is the amplitude of ``(first[n], second[n])``."""

    first: Indices
    second: Indices
    values: Matrix


@cached_arrays()
def tops_of(a: Dynkin, b: Dynkin, c: Dynkin) -> Tops:
    """The state of highest weight in each copy of `c` in ``a ⊗ b``."""
    x, y = irrep_of(a), irrep_of(b)
    first, second = y.with_codes(weight_code(c) - x.codes)
    states = first * y.dim + second
    fits, outcomes = fitting(a, b)
    pivots = states.searchsorted(fits[(outcomes == c).all(axis=1)])
    basis = np.equal.outer(np.arange(len(states)), pivots).astype(float)
    if len(states) > len(pivots):
        basis = null_space(_raising(a, b, states), basis)
    q, r = np.linalg.qr(basis[pivots].T)
    if not np.abs(r.diagonal()).min() > SMALLEST_PIVOT:
        raise ValueError(
            f"the irreps {a} and {b} are too long for double precision to "
            f"fix the signs of their product {c}"
        )
    return Tops(first, second, basis @ q * np.sign(r.diagonal()))


class Rung:
    """The states of ``a ⊗ b`` at one depth, and the way up from them."""

    def __init__(self, a: Dynkin, b: Dynkin, depth: int) -> None:
        """Find the states, and the operators `up` from and `down` to them."""
        depths = np.add.outer(irrep_of(a).depths, irrep_of(b).depths)
        self.states = np.flatnonzero(depths == depth)
        above = np.flatnonzero(depths == depth - 1)
        self.up = _raising(a, b, self.states, above)
        self.down = self.up.T
        self.nbytes = 2 * (self.states.nbytes + self.up.data.nbytes)


rung_of = cached_arrays()(Rung)


def _descend(x: Matrix, product: Rung, irrep: Rung) -> Matrix:
    """The next depth's coefficients; axes product state, copy, state."""
    e, (above, copies, width) = irrep.up.toarray(), x.shape
    g, shape = e.T @ e, (len(product.states), copies, len(irrep.states))
    raised = x.reshape(-1, width) @ e.reshape(width, -1)
    raised = raised.reshape(above, copies, -1, len(g)).swapaxes(1, 2)
    lowered = product.down @ raised.reshape(-1, copies * len(g))

    def normal(y: Matrix) -> Matrix:
        """The left side of the normal equations, ``G Y + Y g``."""
        left: Matrix = product.down @ (product.up @ y.reshape(lowered.shape))
        left += (y.reshape(-1, len(g)) @ g).reshape(left.shape)
        return left.ravel()

    guess = lowered.reshape(-1, len(g)) @ np.linalg.inv(g)
    square = guess.size, guess.size
    operator = scipy.sparse.linalg.LinearOperator(square, normal, dtype=float)
    y, failed = scipy.sparse.linalg.cg(
        operator, 2 * lowered.ravel(), guess.ravel(), rtol=1e-15, maxiter=9999
    )
    if failed:
        raise np.linalg.LinAlgError("SU(N) coefficients did not converge")
    return np.reshape(y, shape)


class Coupling:
    """A sparse `matrix` from the states of c to (copy, state of a ⊗ b)."""

    def __init__(self, a: Dynkin, b: Dynkin, c: Dynkin) -> None:
        """Start at the top of each copy, and descend one depth at a time."""
        x, y, z, unit = irrep_of(a), irrep_of(b), irrep_of(c), (0,) * len(c)
        first, second, tops = tops_of(a, b, c)
        start = int(x.depths[first[0]] + y.depths[second[0]])
        states = rung_of(a, b, start).states
        block = np.zeros((len(states), tops.shape[1], 1))
        block[states.searchsorted(first * y.dim + second), :, 0] = tops
        size, entries = x.dim * y.dim, []
        for depth in range(z.depths.max() + 1):
            product = rung_of(a, b, start + depth)
            irrep = rung_of(c, unit, depth)
            if depth:
                block = _descend(block, product, irrep)
            pair, copy, state = where = block.nonzero()
            rows = copy * size + product.states[pair]
            entries.append((block[where], rows, irrep.states[state]))
        values, rows, cols = map(np.concatenate, zip(*entries))
        shape = tops.shape[1] * size, z.dim
        self.matrix = scipy.sparse.csc_array((values, (rows, cols)), shape)
        self.nbytes = 2 * values.nbytes


coupling_of = cached_arrays()(Coupling)


@cached_arrays()
def dense_coupling(a: Dynkin, b: Dynkin, c: Dynkin) -> Matrix:
    """The coefficients as an array, with axes a, b, c, copy."""
    shape = tops_of(a, b, c).values.shape[1], *map(dimension, (a, b, c))
    limits.check_limit(math.prod(shape), "MAX_ENTRIES", "coefficients")
    table: Matrix = coupling_of(a, b, c).matrix.toarray("C").reshape(shape)
    table.setflags(write=False)
    return np.moveaxis(table, 0, -1)
