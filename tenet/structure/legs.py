# Exported from notebooks/4_tensors/01_spaces.py
"""Legs: a space, a side and an arrow."""

from __future__ import annotations

import enum
from typing import NamedTuple

import tenet
from tenet.arguments import as_flag
from tenet.structure.spaces import GradedSpace


class Side(enum.Enum):
    """Whether a leg is in the codomain (``OUT``) or the domain (``IN``)."""

    OUT = "out"
    IN = "in"

    __hash__ = object.__hash__  # Enum's own is written in Python

    def __repr__(self) -> str:
        """``OUT`` or ``IN``."""
        return self.name


OUT, IN = Side.OUT, Side.IN


class LegFields(NamedTuple):
    """The fields of a `Leg`, which adds the checks and the methods."""

    space: GradedSpace
    side: Side
    dual: bool


class Leg(LegFields):
    """One axis of a tensor.

    Parameters
    ----------
    space : GradedSpace
    side : OUT or IN
    dual : bool
        Whether the leg carries the dual of `space`.

    Examples
    --------
    >>> Leg(GradedSpace.new(U1, {1: 2}), OUT).on(IN)
    Leg(GradedSpace(U1, {1: 2}), IN, dual=True)
    """

    __slots__ = ()

    def __new__(
        cls, space: GradedSpace, side: Side, dual: bool = False
    ) -> Leg:
        """Check the three fields."""
        if not isinstance(space, GradedSpace):
            raise TypeError(f"a leg needs a GradedSpace, not {space!r}")
        if side is not OUT and side is not IN:
            raise TypeError(
                f"side must be tenet.OUT or tenet.IN, not {side!r}"
            )
        if dual is not False and dual is not True:
            dual = as_flag(dual, "dual")
        return tuple.__new__(cls, (space, side, dual))

    @property
    def leaves(self) -> bool:
        """Whether the arrow points away from the tensor."""
        return self.dual != (self.side is OUT)

    def on(self, side: Side) -> Leg:
        """This leg, bent to the given side if it is not there."""
        if side is self.side:
            return self
        return Leg(self.space, side, not self.dual)

    def mirrored(self) -> Leg:
        """The leg that joins this one from the other side."""
        return Leg(self.space, IN if self.side is OUT else OUT, self.dual)

    def __repr__(self) -> str:
        """The space, the side, and the flag if the leg is dual."""
        dual = ", dual=True" if self.dual else ""
        return f"Leg({self.space!r}, {self.side!r}{dual})"

    def _repr_html_(self) -> str:
        """The table that a notebook shows."""
        return tenet.display.leg_html(self)
