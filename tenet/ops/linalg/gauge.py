# Exported from notebooks/5_decompositions/01_lowering.py
"""Fixing the phases on a bond."""

from __future__ import annotations

import numpy as np

from tenet.arguments import as_flag
from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array, Matrix
from tenet.dense.magnitude import polar_form
from tenet.ops.composition import dagger
from tenet.ops.linalg.lowering import is_traced
from tenet.tensor import SymmetricTensor, wrap


def phase_of(backend: Backend, x: Array) -> Array:
    """``x / abs(x)``, and 1 at zero."""
    x = backend.xp.where(x == 0, 1, x)
    return x / abs(x)


def _column_phases(backend: Backend, a: Array) -> list[Array]:
    """The phase of the largest entry in each column."""
    xp, sizes = backend.xp, abs(a)
    if not a.size:
        return [a]
    # The first of nearly equal entries, so that rounding cannot choose.
    least = (1 - xp.finfo(a.dtype).eps ** 0.5) * xp.max(sizes, axis=0)
    rows = xp.argmax(xp.astype(sizes >= least, xp.int8), axis=0)
    columns = backend.asarray(np.arange(a.shape[1]), a)
    return [phase_of(backend, a[rows, columns])]


def _diagonal_phases(values: Matrix) -> tuple[Matrix]:
    """The same for a diagonal matrix."""
    return polar_form(values)[:1]


def gauged(
    factors: list[SymmetricTensor], fix_phases: bool
) -> list[SymmetricTensor]:
    """Left, middle and perhaps right factors, in the fixed gauge if asked."""
    if not as_flag(fix_phases, "fix_phases"):
        return factors
    left, middle, *right = factors
    kernels, bond = (_column_phases, _diagonal_phases), middle.structure
    phases = wrap(bond, *left.blocks.blockwise(*kernels, [bond.packing]))
    back = dagger(phases)
    if is_traced(middle):  # the tangent need not commute with the phases
        middle = phases @ middle @ back
    return [left @ back, middle, *(phases @ x for x in right)]
