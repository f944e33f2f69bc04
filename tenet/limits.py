# Exported from notebooks/2_blocks/01_arguments.py
"""Sizes past which tenet refuses to start. Assign to raise one."""

from __future__ import annotations

MAX_ENTRIES = 2**33
MAX_TREES = 2**22
MAX_LEGS = 64
MAX_SUN = 32  # the N of SU(N)
MAX_IRREP_DIM = 2**20  # of an SU(N) sector, or a product of two
MAX_PATTERNS = 2**14  # states of an SU(N) sector whose coefficients are needed


def check_limit(count: float, name: str, what: str) -> None:
    """Raise if `count` of `what` is more than the limit called `name`."""
    if count > (limit := globals()[name]):
        raise ValueError(
            f"{int(min(count, 10**30)):,} {what} are more than the limit "
            f"of {limit:,} (tenet.limits.{name})"
        )
