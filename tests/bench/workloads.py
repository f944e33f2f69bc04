"""The benchmark tensors, described without reference to any library."""

import math
from typing import NamedTuple

import numpy as np


class Cell(NamedTuple):
    """One measurement: an operation on one kind of tensor."""

    operation: str
    symmetry: str
    size: int
    variant: str = ""  # "complex", "decaying", "tall", "first" or "jit"

    @property
    def dtype(self):
        return np.complex128 if self.variant == "complex" else np.float64


def sectors(symmetry, size):
    """Degeneracies of the bond and of the site, by tuples of integers."""
    if symmetry == "Single":
        return {(0,): size}, {(0,): 1}
    if symmetry == "U1":
        weights = {(2 * q,): math.exp(-q * q / 4.5) for q in range(-12, 13)}
        site = [(-1,), (1,)]
    elif symmetry == "SU2":
        weights = {
            (2 * j,): math.exp(-((j - 0.7) ** 2) / 3) for j in range(12)
        }
        site = [(1,)]
    else:
        pairs = [
            (n, s)
            for n in range(-9, 10)
            for s in range(-9, 10)
            if (n + s) % 2 == 0
        ]
        weights = {(n, s): math.exp(-(n * n + s * s) / 6) for n, s in pairs}
        site = [(0, 0), (1, -1), (1, 1), (2, 0)]
    total = sum(
        w * (c[0] + 1 if symmetry == "SU2" else 1) for c, w in weights.items()
    )
    bond = {c: round(size * w / total) for c, w in weights.items()}
    return {c: m for c, m in bond.items() if m}, dict.fromkeys(site, 1)


def unseen_bonds(bond):
    """Bonds of nearly the same size, each with new degeneracies."""
    rng, seen = np.random.default_rng(), {tuple(bond.values())}
    chance = min(1, 3 / len(bond))
    while True:
        steps = rng.integers(-2, 3, len(bond)) * (
            rng.random(len(bond)) < chance
        )
        counts = tuple(np.maximum(1, np.add([*bond.values()], steps)).tolist())
        if counts not in seen:
            seen.add(counts)
            yield dict(zip(bond, counts))


def matrix(shape, cell, rng):
    """A block: Gaussian, or with values that fall by twelve decades."""
    a = rng.normal(size=shape)
    if cell.variant == "complex":
        return a + 1j * rng.normal(size=shape)
    if cell.variant == "decaying":
        u, s, vh = np.linalg.svd(a, full_matrices=False)
        return u * np.logspace(0, -12, len(s)) @ vh
    return a
