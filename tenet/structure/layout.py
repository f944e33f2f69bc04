# Exported from notebooks/4_tensors/03_layout.py
"""The layout of a tensor's coupled-sector matrices."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from tenet import limits
from tenet.blocks.packing import Indices, Packing, ragged
from tenet.blocks.plans import Boxes
from tenet.cache import cached, cached_arrays, lazy
from tenet.structure.legs import OUT, Leg
from tenet.structure.spaces import GradedSpace, SectorList, sublist
from tenet.structure.trees import Forest, forest_of
from tenet.symmetry.protocol import Symmetry

Factors: TypeAlias = tuple[tuple[GradedSpace, bool], ...]  # space, dual


class Fused:
    """The legs of one side, fused: a row (or column) for every state.

    Only the coupled sectors in `ends` are laid out, or all if that is None.

    Attributes
    ----------
    labels : SectorList
        The sectors that are laid out.
    sizes : tuple of int
        The number of rows in each.
    """

    def __init__(
        self, provider: Symmetry, factors: Factors, ends: SectorList | None
    ) -> None:
        """Count the rows of each coupled sector."""
        self.provider, self.factors, self.ends = provider, factors, ends
        if len(factors) == 1 and not factors[0][1]:  # a bond: nothing to fuse
            bond = factors[0][0]
            self.labels, self.sizes = bond.labels, bond.degeneracies
            self.ends, self.nbytes = None, 200 * len(self.sizes)
            return
        forest = self.forest
        self.labels, self.nbytes = forest.coupled, 3 * forest.slots.nbytes
        # With the largest tree in range, no sum of them can wrap around.
        largest = [max(space.degeneracies, default=0) for space, _ in factors]
        limits.check_limit(math.prod(largest), "MAX_ENTRIES", "rows")
        rows = np.multiply.reduce(self.dims, 1)
        self.sizes = tuple(np.add.reduceat(rows, forest.starts).tolist())

    @lazy
    def forest(self) -> Forest:
        """The trees of the sectors that are laid out."""
        legs = tuple([(space.labels, dual) for space, dual in self.factors])
        return forest_of(self.provider, legs, self.ends)

    @lazy
    def dims(self) -> Indices:
        """The degeneracy of each tree on each leg."""
        counts = [m for space, _ in self.factors for m in space.degeneracies]
        dims: Indices = np.array(counts, np.intp)[self.forest.slots]
        return dims

    @lazy
    def places(self) -> tuple[Indices, Indices]:
        """Each tree's first row, and the step in rows along each leg."""
        dims, forest = self.dims, self.forest
        sizes = np.multiply.reduce(dims, 1)
        first = np.add.accumulate(sizes) - sizes
        first -= first[forest.starts].repeat(forest.counts)
        return first, sizes[:, None] // np.multiply.accumulate(dims, 1)

    def counts(self, labels: SectorList) -> Sequence[int]:
        """The number of rows in each given sector, perhaps zero."""
        if labels is self.labels:
            return self.sizes
        if self.ends is not None and -1 in positions(labels, self.ends):
            return fused_of(self.provider, self.factors, labels).counts(labels)
        sizes = (*self.sizes, 0)
        return [sizes[i] for i in positions(labels, self.labels)]

    @property
    def space(self) -> GradedSpace:
        """The single space that the legs fuse to; it takes every tree."""
        whole = self
        if self.ends is not None:
            whole = fused_of(self.provider, self.factors, None)
        return GradedSpace(whole.labels, whole.sizes)

    @property
    def coupled(self) -> SectorList:
        """The sectors of `space`."""
        return self.space.labels

    @property
    def totals(self) -> tuple[int, ...]:
        """The degeneracies of `space`."""
        return self.space.degeneracies

    @property
    def dim(self) -> Any:
        """The dense dimension of `space`, which takes no tree."""
        return math.prod(space.dim for space, _ in self.factors)


@cached()
def positions(wanted: SectorList, among: SectorList) -> list[int]:
    """Where each wanted sector stands; -1 if nowhere."""
    return [among.position.get(c, -1) for c in wanted.sectors]


fused_of = cached_arrays()(Fused)


@cached()
def _shared(first: SectorList, second: SectorList) -> SectorList:
    """The sectors that are in both lists."""
    if len(second.sectors) < len(first.sectors):
        first, second = second, first
    present = [i >= 0 for i in positions(first, second)]
    return first if all(present) else sublist(first, tuple(present))


class Pairs:
    """Every block: its `sector`, `row` tree and `col` tree, as indices."""

    def __init__(self, rows: Forest, cols: Forest) -> None:
        """Pair the trees that end in the same sector, row by row."""
        labels = _shared(rows.coupled, cols.coupled)
        left, right = (positions(labels, f.coupled) for f in (rows, cols))
        counts = rows.counts[left] * cols.counts[right]
        limits.check_limit(counts.sum(), "MAX_TREES", "pairs of fusion trees")
        self.sector, index = ragged(counts)
        row, col = np.divmod(index, cols.counts[right][self.sector])
        self.row = row + rows.starts[left][self.sector]
        self.col = col + cols.starts[right][self.sector]
        self.forests = rows, cols
        self.nbytes = (3 + len(rows.legs) + len(cols.legs)) * index.nbytes

    @lazy
    def choices(self) -> Indices:
        """The sector that each block takes on each leg, in map order."""
        rows, cols = self.forests
        return np.hstack([rows.choices[self.row], cols.choices[self.col]])


pairs_of = cached_arrays()(Pairs)


# A side is fused whole if it has few choices of sectors, or not many times as
# many as the other side.
FEW_CHOICES, LOPSIDED = 256, 32


def _fuse_sides(
    provider: Symmetry, outs: Factors, ins: Factors
) -> tuple[Fused, Fused]:
    """Both sides, each laid out at least in the sectors that they share."""
    above = below = 1
    for space, _ in outs:
        above *= len(space.degeneracies)
    for space, _ in ins:
        below *= len(space.degeneracies)
    if above > FEW_CHOICES + LOPSIDED * below:
        cols = fused_of(provider, ins, None)
        return fused_of(provider, outs, cols.labels), cols
    rows = fused_of(provider, outs, None)
    ends = rows.labels if below > FEW_CHOICES + LOPSIDED * above else None
    return rows, fused_of(provider, ins, ends)


class Structure:
    """The legs of a tensor, and the layout that follows from them.

    Attributes
    ----------
    legs, codomain, domain : tuple of Leg
    provider : Symmetry
    out_axes, in_axes : tuple of int
        The axes of the codomain and of the domain.
    labels : SectorList
        The coupled sectors, each of which has one matrix.
    packing : Packing
        The shapes of those matrices.
    """

    def __init__(self, provider: Symmetry, legs: tuple[Leg, ...]) -> None:
        """Sort the legs into sides, fuse each, and lay out the matrices."""
        limits.check_limit(len(legs), "MAX_LEGS", "legs")
        self.provider, self.legs, self._hash = provider, legs, hash(legs)
        outs: list[int] = []
        ins: list[int] = []
        for axis, (space, side, _) in enumerate(legs):
            other = space.labels.provider
            if other is not provider and other != provider:
                raise ValueError(
                    f"axis {axis} has the symmetry {other!r}, not {provider!r}"
                )
            (outs if side is OUT else ins).append(axis)
        self.out_axes, self.in_axes = tuple(outs), tuple(ins)
        self.codomain = tuple([legs[axis] for axis in outs])
        self.domain = tuple([legs[axis] for axis in ins])
        rows = tuple([(leg.space, leg.dual) for leg in self.codomain])
        cols = tuple([(leg.space, leg.dual) for leg in self.domain])
        self.rows, self.cols = _fuse_sides(provider, rows, cols)
        self.labels = _shared(self.rows.labels, self.cols.labels)
        counts = self.rows.counts(self.labels), self.cols.counts(self.labels)
        self.packing = Packing(zip(*counts))
        limits.check_limit(self.packing.size, "MAX_ENTRIES", "entries")

    def packing_over(self, labels: SectorList) -> Packing:
        """The same buffer, with empty matrices for the further sectors."""
        if labels is self.labels:
            return self.packing
        return Packing(zip(self.rows.counts(labels), self.cols.counts(labels)))

    @property
    def pairs(self) -> Pairs:
        """The two trees of every block."""
        return pairs_of(self.rows.forest, self.cols.forest)

    def __hash__(self) -> int:
        """The hash of the legs."""
        return self._hash

    def __eq__(self, other: object) -> bool:
        """Whether the legs and the symmetry are the same."""
        return (
            isinstance(other, Structure)
            and self.legs == other.legs
            and self.provider == other.provider
        )

    def __reduce__(self) -> tuple[object, ...]:
        """Pickle the legs alone, since the layout follows from them."""
        return structure_of, (self.provider, self.legs)

    def __repr__(self) -> str:
        """The legs."""
        return f"Structure{self.legs!r}"


@cached()
def structure_of(provider: Symmetry, legs: tuple[Leg, ...]) -> Structure:
    """The structure with these legs, made only once."""
    return Structure(provider, legs)


def as_structure(legs: Structure | Iterable[Leg]) -> Structure:
    """The structure for a user's list of legs."""
    if isinstance(legs, Structure):
        return legs
    given = tuple(legs) if hasattr(legs, "__iter__") else ()
    if not given or not all(isinstance(leg, Leg) for leg in given):
        raise TypeError(
            f"expected a sequence of one or more Leg, not {legs!r}"
        )
    return structure_of(given[0].space.provider, given)


def check_square(structure: Structure, name: str) -> None:
    """Raise unless both sides have the same legs, as `name` requires."""
    if structure.rows.factors != structure.cols.factors:
        raise ValueError(
            f"{name} needs a square map, with the same spaces and duals in "
            f"the same order on both sides, but the codomain is "
            f"{structure.codomain} and the domain is {structure.domain}"
        )


def in_map_order(structure: Structure) -> Structure:
    """The same map, with the codomain's axes first."""
    legs = structure.codomain + structure.domain
    return structure_of(structure.provider, legs)


def find_boxes(structure: Structure) -> Boxes:
    """The blocks as boxes of the buffer, with their axes in map order."""
    rows, cols, pairs = structure.rows, structure.cols, structure.pairs
    starts = np.array(structure.packing.bounds)[pairs.sector]
    widths = np.array([n for _, n in structure.packing.shapes])[pairs.sector]
    (first_row, row_steps), (first_col, col_steps) = rows.places, cols.places
    offsets = starts + first_row[pairs.row] * widths + first_col[pairs.col]
    dims = rows.dims.take(pairs.row, 0), cols.dims.take(pairs.col, 0)
    down = row_steps.take(pairs.row, 0) * widths[:, None]
    strides = np.concatenate([down, col_steps.take(pairs.col, 0)], 1)
    size = structure.packing.size
    return Boxes(size, offsets, np.concatenate(dims, 1), strides)


boxes_of = cached_arrays()(find_boxes)
