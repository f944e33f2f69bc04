# Exported from notebooks/3_symmetries/07_sun.py
"""SU(N): its sectors, and symbols from the coupling coefficients."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

import numpy as np

from tenet import limits
from tenet.arguments import as_integer
from tenet.blocks.packing import Indices, Matrix
from tenet.cache import cached, cached_arrays
from tenet.symmetry.coupling import coupling_of, dense_coupling, tops_of
from tenet.symmetry.gelfand_tsetlin import (
    Dynkin,
    dimension,
    fitting,
    irrep_of,
    weight_code,
)
from tenet.symmetry.protocol import Sector, Symmetry


@cached_arrays()
def _triples_of(a: Dynkin, b: Dynkin, c: Dynkin, d: Dynkin) -> Indices:
    """The states of weight `d`, as (a, b, place) and as (b, c, place)."""
    x, y, z = irrep_of(a), irrep_of(b), irrep_of(c)
    missing = weight_code(d) - np.add.outer(x.codes, y.codes).ravel()
    pair, k = z.with_codes(missing)
    i, j = np.divmod(pair, y.dim)
    from_right = (j * z.dim + k) * x.width + x.places[i]
    return np.array([pair * z.width + z.places[k], from_right])


@cached_arrays()
def _tree_of(from_left: bool, inner: Dynkin, *outer: Dynkin) -> Matrix:
    """The top of d in ``a ⊗ b ⊗ c``; axes two vertices and the triple."""
    a, b, c, d = outer
    if from_left:
        pair, last = coupling_of(a, b, inner), irrep_of(c)
        line, single, tops = tops_of(inner, c, d)
    else:
        pair, last = coupling_of(b, c, inner), irrep_of(a)
        single, line, tops = tops_of(a, inner, d)
    copies = tops.shape[1]
    top = np.zeros((dimension(inner), last.width, copies))
    top[line, last.places[single]] = tops
    size = dimension(b) * dimension(a if from_left else c) * last.width
    tree = (pair.matrix @ top.reshape(len(top), -1)).reshape(-1, size, copies)
    triples = _triples_of(*outer)[0 if from_left else 1]
    return np.ascontiguousarray(tree.take(triples, 1).swapaxes(1, 2))


def _overlaps(left: Matrix, right: Matrix) -> Matrix:
    """Contract the last axes; what is only rounding becomes zero."""
    table: Matrix = np.inner(left, right)
    table[np.abs(table) < 2e-15] = 0
    return table


@dataclass(frozen=True, order=True, slots=True)
class SUNSector:
    """The irrep of SU(N) with these N - 1 Dynkin labels."""

    dynkin: Dynkin

    def __post_init__(self) -> None:
        """Check the labels, and keep them as a tuple of integers."""
        if not isinstance(self.dynkin, tuple | list | np.ndarray):
            raise TypeError(
                "an irrep of SU(N) is a tuple of N - 1 Dynkin labels, such "
                f"as (1, 1) for the 8 of SU(3), not {self.dynkin!r}"
            )
        labels = [as_integer(x, "a Dynkin label", 0) for x in self.dynkin]
        object.__setattr__(self, "dynkin", tuple(labels))


@cached(most=2**12)
def _fusion(a: Dynkin, b: Dynkin) -> Mapping[Sector, int]:
    """The irreps in ``a ⊗ b``, by the Littlewood-Richardson rule."""
    size = dimension(a) * dimension(b)
    limits.check_limit(size, "MAX_IRREP_DIM", f"states of {a} ⊗ {b}")
    _, outcomes = fitting(*sorted((a, b), key=dimension, reverse=True))
    counts = Counter(map(tuple, sorted(outcomes.tolist())))
    return MappingProxyType({SUNSector(c): n for c, n in counts.items()})


@dataclass(frozen=True)
class SUNProvider(Symmetry):
    """The group SU(n). A tuple of Dynkin labels is shorthand for a sector.

    A multiplet's states are its Gelfand-Tsetlin patterns, descending. The
    coefficients are real and, to rounding, the same on every machine; for
    n = 2 they are those of ``SU2``. Sizes are bounded by ``MAX_SUN``,
    ``MAX_IRREP_DIM`` and ``MAX_PATTERNS`` in `tenet.limits`.

    Examples
    --------
    >>> su3, octet = SUNProvider(3), SUNSector((1, 1))
    >>> su3.qdim(octet), su3.fuse(octet, octet)[octet]
    (8, 2)
    >>> GradedSpace.new(su3, {(1, 0): 2, octet: 1})
    GradedSpace(SUNProvider(n=3), {3[1,0]: 2, 8[1,1]: 1})
    """

    n: int
    symmetric = True

    def __post_init__(self) -> None:
        """Check that `n` is an integer from 2 to the limit."""
        object.__setattr__(self, "n", as_integer(self.n, "n", minimum=2))
        limits.check_limit(self.n, "MAX_SUN", "colours")

    @functools.cached_property
    def unit(self) -> SUNSector:
        """The singlet, whose Dynkin labels are all zero."""
        return SUNSector((0,) * (self.n - 1))

    def coerce(self, label: Any) -> SUNSector:
        """Accept a sector or its Dynkin labels, unless it is too large."""
        a = label if type(label) is SUNSector else SUNSector(label)
        if len(a.dynkin) != self.n - 1:
            raise ValueError(
                f"an irrep of SU({self.n}) has {self.n - 1} Dynkin labels, "
                f"not {len(a.dynkin)} as in {a.dynkin}"
            )
        what = f"or more states of the irrep {a.dynkin}"
        limits.check_limit(min(max(a.dynkin), 2**53), "MAX_IRREP_DIM", what)
        limits.check_limit(min(self.qdim(a), 2**53), "MAX_IRREP_DIM", what)
        return a

    def dual(self, a: SUNSector) -> SUNSector:
        """The irrep with the labels reversed."""
        return SUNSector(a.dynkin[::-1])

    def fuse(self, a: SUNSector, b: SUNSector) -> Mapping[Sector, int]:
        """The outcomes of the Littlewood-Richardson rule."""
        return _fusion(a.dynkin, b.dynkin)

    def qdim(self, a: SUNSector) -> int:
        """The number of states, by Weyl's formula."""
        return dimension(a.dynkin)

    def copies(self, a: SUNSector, b: SUNSector, c: SUNSector) -> int:
        """The multiplicity of a fusion that must be allowed."""
        if not (count := self.fuse(a, b).get(c)):
            raise ValueError(f"{c} does not occur in {a} ⊗ {b}")
        return count

    def f_symbol(self, *sectors: SUNSector) -> Matrix:
        """The overlap of the two trees, on the top state of d."""
        a, b, c, d, e, f = sectors
        vertices = (a, b, e), (e, c, d), (b, c, f), (a, f, d)
        shape = [self.copies(*vertex) for vertex in vertices]
        if self.unit in (a, b, c):
            return np.eye(shape[0] * shape[1]).reshape(shape)
        outer = a.dynkin, b.dynkin, c.dynkin, d.dynkin
        left = _tree_of(True, e.dynkin, *outer)
        return _overlaps(left, _tree_of(False, f.dynkin, *outer))

    def r_symbol(self, a: SUNSector, b: SUNSector, c: SUNSector) -> Matrix:
        """The overlap of the swapped tops of a ⊗ b with those of b ⊗ a."""
        self.copies(a, b, c)
        before = tops_of(a.dynkin, b.dynkin, c.dynkin)
        after = tops_of(b.dynkin, a.dynkin, c.dynkin)
        swapped = before.values[np.lexsort((before.first, before.second))]
        return _overlaps(swapped.T, after.values.T)

    def clebsch_gordan(self, a: Sector, b: Sector, c: Sector) -> Matrix:
        """The coefficients between Gelfand-Tsetlin states."""
        self.copies(a, b, c)
        return dense_coupling(a.dynkin, b.dynkin, c.dynkin)

    def twist(self, a: Sector) -> float:
        """All sectors are bosons, which spares us the coupling of a with a."""
        return 1.0

    def describe(self, a: SUNSector) -> str:
        """The dimension and the labels, such as ``8[1,1]``."""
        return f"{self.qdim(a)}[{','.join(map(str, a.dynkin))}]"
