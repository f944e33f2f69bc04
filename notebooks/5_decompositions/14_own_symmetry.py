# %% [markdown]
# # A symmetry of your own
#
# Nothing in the last chapters asked *which* symmetry a tensor has. So a new
# one should cost only its own data, and get every leg move and every
# decomposition for free. Let us try it with a crystal.
#
# The stiffness of a solid is a tensor $C_{ijkl}$ that takes strain to
# stress. In a cubic metal it is not invariant under all rotations, so $SU(2)$
# is of no use. It is invariant under the twelve rotations of a tetrahedron
# inscribed in the cube, the group $A_4$: shift the three axes cyclically,
# and reverse an even number of them.

# %%
import functools
import itertools
from dataclasses import dataclass

import numpy as np

from tenet.ops.construct import to_matrices
from tenet.ops.convert import from_dense
from tenet.ops.linalg.svd import svd
from tenet.ops.linalg.truncation import svd_truncated
from tenet.ops.moves import repartition
from tenet.structure.legs import IN, OUT, Leg
from tenet.structure.spaces import GradedSpace
from tenet.symmetry.axioms import check_axioms, overlap
from tenet.symmetry.protocol import Symmetry
from tenet.tensor import SymmetricTensor

flips = [(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]
elements = list(itertools.product(range(3), flips))
rotations = np.array([np.roll(np.diag(f), n, axis=0) for n, f in elements])

# %% [markdown]
# The group has four irreps. The rotations themselves are one, called $T$.
# The other three are phases that see only the shift: $A$ is trivial, and
# $E$ and $E^*$ turn by a third of a circle, one each way.

# %%
phases = np.exp(2j * np.pi / 3 * np.array([n for n, _ in elements]))
IRREPS = {
    "A": np.ones((12, 1, 1)),
    "E": phases.reshape(12, 1, 1),
    "E*": phases.conj().reshape(12, 1, 1),
    "T": rotations,
}
characters = np.array([np.einsum("gii->g", d) for d in IRREPS.values()])
assert np.allclose(characters @ characters.conj().T, 12 * np.eye(4))

# %% [markdown]
# ## Coefficients by averaging
#
# A Clebsch-Gordan tensor is an array $X_{ijk}$ that the group leaves alone,
# when it acts as $a$ and $b$ on the first two axes and as the conjugate of
# $c$ on the third. For a finite group, the average
#
# $$P = \frac1{|G|}\sum_g D^a(g)\otimes D^b(g)\otimes\overline{D^c(g)}$$
#
# projects onto such arrays, and its rank is $N^{ab}_c$. Any orthonormal basis
# of its range would satisfy the axioms. But an eigensolver's basis changes
# from machine to machine, and the meaning of a saved tensor with it. So we
# run Gram-Schmidt over the columns of $P$, in order.


# %%
@functools.cache
def vertices(a: str, b: str, c: str) -> np.ndarray:
    """The isometries from c into a ⊗ b; axes a, b, c, vertex."""
    x, y, z = IRREPS[a], IRREPS[b], IRREPS[c]
    shape = x.shape[1], y.shape[1], z.shape[1]
    rest = sum(np.kron(np.kron(*g[:2]), g[2].conj()) for g in zip(x, y, z))
    rest, basis = rest / 12, []
    for k in range(len(rest)):
        if (weight := rest[k, k].real) > 1e-9:
            basis.append(rest[:, k] / weight**0.5)
            rest = rest - np.outer(basis[-1], basis[-1].conj())
    return shape[2] ** 0.5 * np.transpose(basis).reshape(*shape, len(basis))


assert [vertices("T", "T", c).shape[-1] for c in IRREPS] == [1, 1, 1, 2]

# %% [markdown]
# ## The class
#
# Now we fill in the [protocol](../3_symmetries/01_protocol.py). A sector can
# be anything that hashes and sorts, and ours are strings. For a group, $F$
# and $R$ are overlaps of the coefficients. The class is a frozen dataclass
# so that all its instances are equal, and share their caches.


# %%
@dataclass(frozen=True)
class Tetrahedral(Symmetry):
    unit = "A"
    symmetric = True  # legs may cross freely

    def coerce(self, label: str) -> str:
        if label not in IRREPS:
            raise ValueError(f"{label!r} is not one of {list(IRREPS)}")
        return label

    def dual(self, a: str) -> str:
        return {"E": "E*", "E*": "E"}.get(a, a)

    def qdim(self, a: str) -> int:
        return IRREPS[a].shape[1]

    def fuse(self, a: str, b: str) -> dict[str, int]:
        counts = {c: vertices(a, b, c).shape[-1] for c in sorted(IRREPS)}
        return {c: n for c, n in counts.items() if n}

    def clebsch_gordan(self, a: str, b: str, c: str) -> np.ndarray:
        return vertices(a, b, c)

    def f_symbol(self, *sectors: str) -> np.ndarray:
        return overlap(self, *sectors)

    def r_symbol(self, a: str, b: str, c: str) -> np.ndarray:
        before, after = vertices(a, b, c)[:, :, 0], vertices(b, a, c)[:, :, 0]
        return np.einsum("ijm,jin->mn", before, after.conj())


A4 = Tetrahedral()
errors = check_axioms(A4, IRREPS)
assert len(errors) == 5 and max(errors.values()) < 1e-14

# %% [markdown]
# Always run that check, because mistakes are quiet. It is tempting to think
# that bosons have $R = 1$. But a swap exchanges the two copies of $T$ in
# $T\otimes T$, which are $(yz, zx, xy)$ and $(zy, xz, yx)$. With $R = 1$
# every operation would run, and transposition would be wrong.


# %%
class Hasty(Tetrahedral):
    def r_symbol(self, a: str, b: str, c: str) -> np.ndarray:
        return np.eye(self.fuse(a, b)[c])


assert np.allclose(A4.r_symbol("T", "T", "T"), [[0, 1], [1, 0]])
with np.testing.assert_raises_regex(ValueError, "hexagon"):
    check_axioms(Hasty(), ["T"])

# %% [markdown]
# ## The modes of a crystal
#
# A cubic crystal has three elastic constants. These, in GPa, are about those
# of copper. The 81 entries of $C$ become seven numbers.

# %%
c11, c12, c44 = 168, 121, 75
pairs = np.einsum("ij,kl->ijkl", np.eye(3), np.eye(3))
dense = c12 * pairs + c44 * (pairs.swapaxes(1, 2) + pairs.swapaxes(1, 3))
dense[(range(3),) * 4] = c11

vector = GradedSpace.new(A4, {"T": 1})
legs = [Leg(vector, OUT)] * 2 + [Leg(vector, IN)] * 2
stiffness = from_dense(dense, legs)
assert stiffness.data.size == 7

# %% [markdown]
# The SVD finds the ways to deform the crystal, and the sectors name them.
# $A$ is a change of volume. $E$ and $E^*$ stretch one axis and shrink
# another. $T$ occurs twice: as a shear, and as a rigid rotation, which costs
# nothing.

# %%
u, s, vh = svd(stiffness)
modes = {c: block.diagonal() for c, block in to_matrices(s).items()}
assert np.allclose(modes["A"], c11 + 2 * c12)
assert np.allclose([modes["E"], modes["E*"]], c11 - c12)
assert np.allclose(modes["T"], [2 * c44, 0])
assert np.allclose((u @ s @ vh).to_dense(), dense)

# %% [markdown]
# That cut needed no $F$ or $R$. Here is one that does, on a random tensor
# with every sector and a dual leg. Its values are those of the dense matrix,
# each $T$ counting three times.

# %%
v = GradedSpace.new(A4, {"A": 1, "E": 1, "E*": 1, "T": 1})
legs = [Leg(v, OUT), Leg(v, OUT, dual=True), Leg(v, IN), Leg(v, IN)]
t = SymmetricTensor.random(legs, seed=0, dtype=complex)
moved = t.to_dense().transpose(2, 0, 3, 1)
assert np.allclose(repartition(t, (2, 0), (3, 1)).to_dense(), moved)

s = svd(t, ((2, 0), (3, 1)))[1]
labelled = sorted(
    (value, c)
    for c, block in to_matrices(s).items()
    for value in block.diagonal().repeat(A4.qdim(c))
)[::-1]
truth = np.linalg.svd(moved.reshape(36, 36), compute_uv=False)
assert np.allclose([value for value, _ in labelled], truth)

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
ax.plot(truth, "o", color="lightgray", ms=9, label="dense")
for name in IRREPS:
    places = [k for k, (_, c) in enumerate(labelled) if c == name]
    ax.plot(places, [labelled[k][0] for k in places], ".", label=name)
ax.set(xlabel="index", ylabel="singular value")
ax.legend()
plt.show()

# %% [markdown]
# Anyons take the same road, but have no `clebsch_gordan`: give $F$ and $R$ by
# table or formula, as [Fibonacci](../3_symmetries/05_anyons.py) does, and
# leave `symmetric` false.
#
# ## Exercises
#
# 1. Truncate the stiffness to a bond of dimension 3. Why does only one state
#    survive?

# %% tags=["hide-cell"]
# The shear comes next, and a triplet does not fit beside the first state.
s = svd_truncated(stiffness, max_bond=3)[1]
assert s.legs[0].space == GradedSpace.new(A4, {"A": 1})

# %% [markdown]
# 2. Electrons in the $t_{2g}$ orbitals of an ion are fermions in the sector
#    $T$. Combine $A_4$ with fermion parity, and find the sign of exchanging
#    two of them in the sector $A$.

# %% tags=["hide-cell"]
from tenet.symmetry.abelian import fZ2

both = A4 * fZ2
electron = both.coerce(("T", 1))
check_axioms(both, [electron])
# xx + yy + zz is symmetric, so only the fermions' sign remains.
assert np.allclose(both.r_symbol(electron, electron, both.unit), -1)
