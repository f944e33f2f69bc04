# Exported from notebooks/3_symmetries/07_sun.py
"""The irreps of SU(N) in the Gelfand-Tsetlin basis."""

from __future__ import annotations

import itertools
import math
from typing import TypeAlias

import numpy as np

from tenet import limits
from tenet.blocks.packing import Indices, Matrix, ragged
from tenet.cache import cached, cached_arrays

Dynkin: TypeAlias = tuple[int, ...]


def _row_lengths(dynkin: Dynkin) -> list[int]:
    """The N rows of the Young diagram, of which the last is empty."""
    return [sum(dynkin[row:]) for row in range(len(dynkin) + 1)]


@cached(most=2**14)
def dimension(dynkin: Dynkin) -> int:
    """The number of states, by Weyl's formula."""
    rows = _row_lengths(dynkin)
    pairs = list(itertools.combinations(range(len(rows)), 2))
    gaps = math.prod(rows[i] - rows[j] + j - i for i, j in pairs)
    return gaps // math.prod(j - i for i, j in pairs)


def _patterns_of(dynkin: Dynkin) -> Indices:
    """Axes state, k, i: entry i of the row of length k, padded with zeros."""
    what = f"states of the irrep {dynkin}"
    limits.check_limit(dimension(dynkin), "MAX_PATTERNS", what)
    n = len(dynkin) + 1
    patterns = np.zeros((1, n + 1, n), np.intp)
    patterns[0, n] = _row_lengths(dynkin)
    for k in range(n - 1, 0, -1):
        for i in range(k):
            high, low = patterns[:, k + 1, i], patterns[:, k + 1, i + 1]
            parent, drop = ragged(high - low + 1)
            if drop.any():
                patterns = patterns[parent]
            patterns[:, k, i] = high[parent] - drop
    return patterns


def _raise_entry(patterns: Indices, k: int, i: int) -> tuple[Indices, Matrix]:
    """Each state's image with entry (k, i) raised, and the amplitude."""
    above, row, below = (patterns[:, k + step] for step in (1, 0, -1))
    ceiling = np.minimum(above[:, i], below[:, i - 1]) if i else above[:, 0]
    rises = row[:, i] < ceiling
    falls = row[:, i] > np.maximum(above[:, i + 1], below[:, i])
    shifted = patterns[rises, k - 1 : k + 2] - np.arange(float(row.shape[1]))
    gaps = shifted - shifted[:, 1:2, i : i + 1]
    beside = np.delete(gaps[:, 1, :k], i, axis=1)
    square = gaps[:, 2, : k + 1].prod(1) * (gaps[:, 0, : k - 1] - 1).prod(1)
    images, amplitudes = np.zeros(len(row), np.intp), np.zeros(len(row))
    images[rises] = np.flatnonzero(falls)
    amplitudes[rises] = np.sqrt(-square / (beside * (beside - 1)).prod(1))
    return images, amplitudes


def weight_code(weights: Indices | Dynkin) -> Indices:
    """One integer per weight, which adds as weights do.

    It may wrap around. A collision would only let in entries that are zero.
    """
    return weights @ 1_000_003 ** np.arange(np.shape(weights)[-1])


class Irrep:
    """The states of one irrep, with one row each in every table.

    Attributes
    ----------
    weights, codes, depths : ndarray
    places : ndarray
        The position of a state among those of its weight, below `width`.
    least_labels : ndarray
        The least Dynkin labels of a diagram that the state can be added to.
    images, amplitudes : ndarray
        A column for each way to raise, by the operator that `roots` names.
    """

    def __init__(self, dynkin: Dynkin) -> None:
        """Work out every table from the Gelfand-Tsetlin patterns."""
        patterns, n = _patterns_of(dynkin), len(dynkin) + 1
        self.dim = len(patterns)
        boxes = np.diff(patterns, axis=1)  # of each colour, in each row
        so_far = boxes.cumsum(axis=2)
        lead = so_far[:, 1:] - (so_far - boxes)[:, :-1]
        self.least_labels = lead.max(axis=2)
        self.weights: Indices = -np.diff(so_far[:, :, -1])
        self.depths = (patterns[0] - patterns).sum(axis=(1, 2))
        self.codes = weight_code(self.weights)
        self.by_code = self.codes.argsort(kind="stable")
        first = self.codes[self.by_code].searchsorted(self.codes)
        self.places = self.by_code.argsort() - first
        self.width = int(self.places.max()) + 1
        entries = [(k, i) for k in range(1, n) for i in range(k)]
        raised = [_raise_entry(patterns, k, i) for k, i in entries]
        self.images, self.amplitudes = map(np.column_stack, zip(*raised))
        self.roots = np.array([k - 1 for k, _ in entries])
        self.nbytes = 2 * self.images.nbytes + 6 * self.weights.nbytes

    def with_codes(self, codes: Indices) -> tuple[Indices, Indices]:
        """All pairs of a position in `codes` and a state with that code."""
        ordered = self.codes[self.by_code]
        first = ordered.searchsorted(codes)
        which, place = ragged(ordered.searchsorted(codes, "right") - first)
        return which, self.by_code[first[which] + place]


irrep_of = cached_arrays()(Irrep)


def fitting(a: Dynkin, b: Dynkin) -> tuple[Indices, Indices]:
    """The states of `b` that fit `a`, and the irrep that each yields."""
    y = irrep_of(b)
    states = np.flatnonzero((y.least_labels <= a).all(axis=1))
    return states, y.weights[states] + np.array(a, np.intp)
