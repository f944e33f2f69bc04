# Exported from notebooks/5_decompositions/01_lowering.py
"""Fixing the phases on a bond."""

from __future__ import annotations

from typing import TypeVar, cast

import numpy as np

from tenet.arguments import as_flag
from tenet.backends.protocol import Backend, backend_of
from tenet.blocks.packing import Array
from tenet.tensor import (
    SymmetricTensor,
    with_stored,
    wrap_diagonal,
)


def phase_of(backend: Backend, x: Array) -> Array:
    """``x / abs(x)``, and 1 at zero."""
    x = backend.xp.where(x == 0, 1, x)
    return x / abs(x).astype(x.dtype)


def column_phases(backend: Backend, a: Array) -> tuple[Array]:
    if not a.size:
        return (a.ravel(),)
    # The first of nearly equal entries, so that rounding cannot choose.
    sizes, slack = abs(a), np.finfo(a.dtype).eps ** 0.5
    rows = (sizes >= (1 - slack) * sizes.max(axis=0)).argmax(axis=0)
    return (phase_of(backend, a[rows, np.arange(a.shape[1])]),)


Factors = TypeVar("Factors", bound=tuple[SymmetricTensor, ...])


def gauged(factors: Factors, fix_phases: bool) -> Factors:
    """Left, middle and perhaps right factors, in the fixed gauge if asked."""
    if fix_phases is False or not as_flag(fix_phases, "fix_phases"):
        return factors
    left, middle, *right = factors
    backend, packing = backend_of(left.data), left.structure.packing
    (values,) = backend.blockwise(column_phases, (left.data,), (packing,))
    phases, back = (
        wrap_diagonal(middle.structure, x) for x in (values, values.conj())
    )
    if backend.is_traced(values):  # the tangent need not commute with phases
        middle = with_stored(middle, (phases @ middle @ back).data)
    return cast("Factors", (left @ back, middle, *(phases @ x for x in right)))
