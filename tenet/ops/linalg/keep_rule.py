# Exported from notebooks/5_decompositions/07_keep_rule.py
"""The one rule that decides which values survive a truncation."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tenet.arguments import as_choice, as_flag, as_integer, as_tolerance
from tenet.blocks.packing import Matrix
from tenet.dense.scaling import rescaled

MODES = ("abs", "rel", "sum2", "rsum2", "sum1", "rsum1")
HUGE = 2**62  # more than any bond; Python's largest integers overflow a float


class Request(NamedTuple):
    """The bounds on a truncation; see `svd_truncated`."""

    max_bond: int | None
    cutoff: float | None
    cutoff_mode: str
    renorm: bool
    min_bond: int | None
    degeneracy_tol: float | None


def as_request(
    max_bond: int | None = None,
    cutoff: float | None = None,
    cutoff_mode: str = "rsum2",
    renorm: bool = False,
    min_bond: int | None = None,
    degeneracy_tol: float | None = None,
) -> Request:
    """Check the bounds."""
    if max_bond is None and cutoff is None:
        raise ValueError(
            "give max_bond or cutoff; `svd` and `eigh` keep everything"
        )
    if max_bond is not None:
        max_bond = as_integer(max_bond, "max_bond", 1)
    if cutoff is not None:
        cutoff = as_tolerance(cutoff, "cutoff")
    if min_bond is not None:
        min_bond = as_integer(min_bond, "min_bond", 0)
        if max_bond is not None and min_bond > max_bond:
            raise ValueError(
                f"min_bond={min_bond} exceeds max_bond={max_bond}"
            )
    if degeneracy_tol is not None:
        degeneracy_tol = as_tolerance(degeneracy_tol, "degeneracy_tol")
    mode = as_choice(cutoff_mode, "cutoff_mode", MODES)
    renorm = as_flag(renorm, "renorm")
    return Request(max_bond, cutoff, mode, renorm, min_bond, degeneracy_tol)


def _count_by_cutoff(
    values: Matrix, qdims: Matrix, unseen: float, cutoff: float, mode: str
) -> int:
    """How many of the descending values the cutoff alone would keep."""
    if mode[0] == "r" and not 1e-100 < values[0] < 1e100:
        exponent = -math.frexp(values[0])[1]
        values = rescaled(values, exponent)
        unseen = math.ldexp(unseen, exponent)
    if mode in ("abs", "rel"):
        limit = cutoff * float(values[0]) if mode == "rel" else cutoff
        return int(np.count_nonzero(values > limit))
    with np.errstate(over="ignore"):
        weights = qdims * (values * values if mode[-1] == "2" else values)
        tails = np.add.accumulate(weights[::-1]) + unseen * unseen
    budget = cutoff * float(tails[-1]) if mode[0] == "r" else cutoff
    return len(values) - int(tails.searchsorted(budget))


def _clean_cut(
    values: Matrix, tolerance: float, count: int, least: int, most: int
) -> int:
    """The nearest cut between two groups, and by preference an earlier one."""
    gaps = values[:-1] - values[1:] > tolerance * values[:-1]
    cuts = np.flatnonzero(np.append(gaps, True)) + 1
    earlier = cuts[(cuts >= least) & (cuts <= count)]
    later = cuts[(cuts > count) & (cuts <= most)]
    if earlier.size:
        return int(earlier[-1])
    return int(later[0]) if later.size else count


def count_kept(
    values: Matrix, qdims: Matrix, request: Request, unseen: float = 0.0
) -> int:
    """How many of the descending values survive.

    `unseen` is the norm of any further values that were never computed.
    """
    max_bond, cutoff, mode, _, min_bond, degeneracy_tol = request
    dims, least = np.add.accumulate(qdims), 0
    # The slack forgives rounding in irrational dimensions.
    count = most = int(dims.searchsorted(min(max_bond or HUGE, HUGE) + 1e-9))
    if min_bond:
        too_few = int(dims.searchsorted(min(min_bond, HUGE) - 1e-9))
        least = min(most, too_few + 1)
    if cutoff is not None:
        wanted = _count_by_cutoff(values, qdims, unseen, cutoff, mode)
        count = min(most, max(least, wanted))
    if count and degeneracy_tol is not None:
        count = _clean_cut(values, degeneracy_tol, count, least, most)
    return count
