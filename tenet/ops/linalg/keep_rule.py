# Exported from notebooks/5_decompositions/07_keep_rule.py
"""The one rule that decides which values survive a truncation."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from tenet.arguments import as_choice, as_flag, as_integer, as_tolerance
from tenet.dense.magnitude import rescaled
from tenet.dense.packing import Matrix

MODES = ("abs", "rel", "sum2", "rsum2", "sum1", "rsum1")


class Request(NamedTuple):
    max_bond: int | None
    cutoff: float | None
    cutoff_mode: str
    renorm: bool


def as_request(
    max_bond: Any,
    cutoff: Any,
    cutoff_mode: Any,
    renorm: Any,
    exact: str = "svd",
) -> Request:
    if max_bond is None and cutoff is None:
        raise ValueError(
            f"give max_bond or cutoff, or use `{exact}` to keep everything"
        )
    return Request(
        None if max_bond is None else as_integer(max_bond, "max_bond", 1),
        None if cutoff is None else as_tolerance(cutoff, "cutoff"),
        as_choice(cutoff_mode, "cutoff_mode", MODES),
        as_flag(renorm, "renorm"),
    )


def count_by_cutoff(
    values: Matrix, qdims: Matrix, cutoff: float, mode: str
) -> int:
    if mode[0] == "r" and not 1e-100 < values[0] < 1e100:
        values = rescaled(values, -math.frexp(values[0])[1])
    if mode in ("abs", "rel"):
        floor = cutoff * float(values[0]) if mode == "rel" else cutoff
        return int(np.count_nonzero(values > floor))
    with np.errstate(over="ignore"):
        weights = qdims * (values * values if mode[-1] == "2" else values)
        tails = np.add.accumulate(weights[::-1])
    budget = cutoff * float(tails[-1]) if mode[0] == "r" else cutoff
    return len(values) - int(tails.searchsorted(budget))


def count_kept(values: Matrix, qdims: Matrix, request: Request) -> int:
    """How many of the descending values survive."""
    count = len(values)
    if request.max_bond is not None:
        # The slack forgives rounding in irrational dimensions.
        budget = min(request.max_bond, 2**62) + 1e-9
        count = int(np.add.accumulate(qdims).searchsorted(budget))
    if request.cutoff is not None:
        cutoff, mode = request.cutoff, request.cutoff_mode
        count = min(count, count_by_cutoff(values, qdims, cutoff, mode))
    return count
