# %% [markdown]
# # Pentagon and hexagon
#
# A wrong sign in an $F$ symbol crashes nothing. It gives a plausible ground
# state with the wrong energy. Happily the symbols are so overdetermined
# that a mistake can hardly hide: any two routes between the same pair of
# fusion trees must agree, and by Mac Lane's coherence theorem it is enough
# to check two small cases.
#
# We write the checks first, and hold every symmetry in the following
# chapters to them.

# %% tags=["export", "hide-input"] module="tenet.symmetry.axioms"
"""Check that a symmetry's symbols are consistent."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

import numpy as np

from tenet.blocks.packing import Matrix
from tenet.cache import cached
from tenet.errors import CapabilityError
from tenet.symmetry.protocol import (
    Sector,
    Symmetry,
    f_matrix,
    multiplicity,
    r_matrix,
)


# %% tags=["export"]
@cached(most=4096)
def f_tensor(symmetry: Symmetry, *sectors: Sector) -> Matrix:
    """F with its four vertex axes; empty where fusion forbids it."""
    a, b, c, d, e, f = sectors
    vertices = (a, b, e), (e, c, d), (b, c, f), (a, f, d)
    shape = [multiplicity(symmetry, *vertex) for vertex in vertices]
    if 0 in shape:
        return np.zeros(shape)
    return np.asarray(symmetry.f_symbol(*sectors)).reshape(shape)


def fuse_all(symmetry: Symmetry, *sectors: Sector) -> set[Sector]:
    """Every sector in the product of the given ones."""
    found = {symmetry.unit}
    for b in sectors:
        found = {c for a in found for c in symmetry.fuse(a, b)}
    return found


# %% [markdown]
# Each check yields differences that should vanish. The plainest say that
# dimensions add up, that duals exist, and that a change of basis is
# unitary. Fusing with the unit must be free of phases.

# %% tags=["export"]
Errors: TypeAlias = Iterator[Matrix | float]


def fusion_rules(symmetry: Symmetry, a: Sector, b: Sector) -> Errors:
    """Dimensions add up, duals exist, and the unit changes nothing."""
    qdim, outcomes = symmetry.qdim, symmetry.fuse(a, b)
    yield sum(n * qdim(c) for c, n in outcomes.items()) - qdim(a) * qdim(b)
    yield outcomes.get(symmetry.unit, 0) - (b == symmetry.dual(a))
    yield float(symmetry.fuse(symmetry.unit, a) != {a: 1})


def unitarity(symmetry: Symmetry, a: Sector, b: Sector, c: Sector) -> Errors:
    """F is unitary, and the identity if one of the sectors is the unit."""
    for d in fuse_all(symmetry, a, b, c):
        matrix = f_matrix(symmetry, a, b, c, d).matrix
        yield matrix @ matrix.conj().T - np.eye(len(matrix))
        if symmetry.unit in (a, b, c):
            yield matrix - np.eye(len(matrix))


# %% [markdown]
# **The pentagon.** Four sectors can be bracketed in five ways, and two
# routes lead from one end to the other:
#
# ```text
#                  (ab)(cd)
#            F ↗             ↘ F
#    ((ab)c)d                    a(b(cd))
#          F ↘                 ↗ F
#           (a(bc))d  →  a((bc)d)
#                     F
# ```


# %% tags=["export"]
def pentagon(
    symmetry: Symmetry, a: Sector, b: Sector, c: Sector, d: Sector
) -> Errors:
    """Two F moves from ((ab)c)d to a(b(cd)), less the other three."""
    fuse, symbol = symmetry.fuse, functools.partial(f_tensor, symmetry)
    inner = [(f, g) for f in fuse(a, b) for g in fuse(f, c)]
    lefts = [(f, g, e) for f, g in inner for e in fuse(g, d)]
    rights = [(h, i) for h in fuse(c, d) for i in fuse(b, h)]
    for (f, g, e), (h, i) in itertools.product(lefts, rights):
        if multiplicity(symmetry, a, i, e):
            x, y = symbol(f, c, d, e, g, h), symbol(a, b, h, e, f, i)
            error = np.einsum("BCDn,AnLM->ABCDLM", x, y)
            for j in fuse(b, c):
                x, y = symbol(a, b, c, g, f, j), symbol(a, j, d, e, g, i)
                z = symbol(b, c, d, i, j, h)
                error = error - np.einsum("ABsp,pCrM,srDL->ABCDLM", x, y, z)
            yield error


# %% [markdown]
# **The hexagon.** Carrying $c$ past $a$ and then past $b$ is the same as
# carrying it past their fusion product, whether it passes over or under. A
# symmetry that calls itself `symmetric` must not tell over from under.


# %% tags=["export"]
def hexagon(symmetry: Symmetry, a: Sector, b: Sector, c: Sector) -> Errors:
    """Carrying `c` past `a` and `b` in turn, less past their product."""
    fuse, symbol = symmetry.fuse, functools.partial(f_tensor, symmetry)
    for over, e, f in itertools.product((True, False), fuse(c, a), fuse(c, b)):
        cross = functools.partial(r_matrix, symmetry, c, over=over)
        if symmetry.symmetric:
            yield cross(a, e) - r_matrix(symmetry, c, a, e)
        for d in fuse(e, b).keys() & fuse(a, f).keys():
            x, y, z = cross(a, e), symbol(a, c, b, d, e, f), cross(b, f)
            error = np.einsum("Am,mBkD,kC->ABCD", x, y, z)
            for g in fuse(a, b):
                if multiplicity(symmetry, c, g, d):
                    x, z = symbol(c, a, b, d, e, g), symbol(a, b, c, d, g, f)
                    y = cross(g, d)
                    error = error - np.einsum("ABkl,lm,kmCD->ABCD", x, y, z)
            yield error


# %% [markdown]
# **Dense arrays.** A group also has Clebsch-Gordan coefficients, the
# explicit isometries from $c$ into $a\otimes b$. Then $F$ is an overlap that
# we can compute, and it must be the $F$ that the symmetry declares.


# %% tags=["export"]
def overlap(symmetry: Symmetry, *sectors: Sector) -> Matrix:
    """F from Clebsch-Gordan coefficients, on the first state of `d`."""
    a, b, c, d, e, f = sectors
    cg = symmetry.clebsch_gordan
    left = np.tensordot(cg(a, b, e), cg(e, c, d)[:, :, 0], (2, 0))  # abμcν
    right = np.tensordot(cg(b, c, f), cg(a, f, d)[:, :, 0], (2, 1))  # bcκaλ
    return np.tensordot(left, right.conj(), ((0, 1, 3), (3, 0, 1)))


def dense_form(symmetry: Symmetry, a: Sector, b: Sector, c: Sector) -> Errors:
    """F from the Clebsch-Gordan coefficients, less the declared F."""
    fuse = symmetry.fuse
    for e, f in itertools.product(fuse(a, b), fuse(b, c)):
        for d in fuse(e, c).keys() & fuse(a, f).keys():
            sectors = a, b, c, d, e, f
            yield overlap(symmetry, *sectors) - f_tensor(symmetry, *sectors)


# %% [markdown]
# One function runs them all, each on as many sectors as it takes.


# %% tags=["export"]
def check_axioms(
    symmetry: Symmetry, sectors: Iterable[object], tolerance: float = 1e-11
) -> dict[str, float]:
    """Test a symmetry on every combination of some of its sectors.

    Returns
    -------
    dict
        The largest violation of each axiom. The hexagon and the dense form
        are left out for a symmetry that lacks those abilities.

    Raises
    ------
    ValueError
        Naming the first axiom that fails, and the sectors.

    Examples
    --------
    >>> list(tenet.symmetry.check_axioms(U1, [0, 1, -1]))
    ['fusion_rules', 'unitarity', 'pentagon', 'hexagon', 'dense_form']
    """
    pool = [symmetry.coerce(label) for label in sectors]
    axioms: dict[Callable[..., Errors], int] = {
        fusion_rules: 2,
        unitarity: 3,
        pentagon: 4,
        hexagon: 3,
        dense_form: 3,
    }
    worst: dict[str, float] = {}
    for axiom, arity in axioms.items():
        name = axiom.__name__
        try:
            for chosen in itertools.product(pool, repeat=arity):
                for difference in axiom(symmetry, *chosen):
                    error = float(np.abs(difference).max())
                    if not error <= tolerance:
                        raise ValueError(
                            f"{symmetry!r} violates the {name} axiom by "
                            f"{error:.2g} at {chosen}"
                        )
                    worst[name] = max(error, worst.get(name, 0))
        except CapabilityError:
            if axiom not in (hexagon, dense_form):
                raise
    return worst


# %% [markdown]
# ## A check that can fail
#
# Take two sectors, 0 and 1, that add modulo two, and leave the one
# non-trivial entry of each symbol open.


# %%
class TwoSectors(Symmetry):
    unit = 0

    def __init__(self, f: complex, r: complex) -> None:
        self.f, self.r = f, r

    def dual(self, a: int) -> int:
        return a

    def fuse(self, a: int, b: int) -> dict[int, int]:
        return {a ^ b: 1}

    def qdim(self, a: int) -> int:
        return 1

    def f_symbol(self, a: int, b: int, c: int, *_: int) -> complex:
        return self.f if a and b and c else 1

    def r_symbol(self, a: int, b: int, c: int) -> complex:
        return self.r if a and b else 1


check_axioms(TwoSectors(f=1, r=1), [0, 1])  # bosons
check_axioms(TwoSectors(f=1, r=-1), [0, 1])  # fermions
with np.testing.assert_raises_regex(ValueError, "pentagon"):
    check_axioms(TwoSectors(f=1j, r=1), [0, 1])
with np.testing.assert_raises_regex(ValueError, "hexagon"):
    check_axioms(TwoSectors(f=-1, r=1), [0, 1])

# %% [markdown]
# ## Exercises
#
# 1. The pentagon allowed $F = -1$. Which $R$ goes with it?

# %% tags=["hide-cell"]
# The hexagon reads R² = F, so R = ±i. This anyon is the semion.
for r in 1j, -1j:
    assert "hexagon" in check_axioms(TwoSectors(f=-1, r=r), [0, 1])

# %% [markdown]
# 2. Show that the semion must not call itself `symmetric`.


# %% tags=["hide-cell"]
class Boastful(TwoSectors):
    symmetric = True


# Over costs i and under costs -i.
with np.testing.assert_raises_regex(ValueError, "hexagon axiom by 2"):
    check_axioms(Boastful(f=-1, r=1j), [0, 1])
