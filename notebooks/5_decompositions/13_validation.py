# %% [markdown]
# # Checking against TensorKit and quimb
#
# Dense arrays can vouch for a group, but not for a fermionic sign or a braid.
# For those we need a second implementation. This chapter compares tenet with
# two: recorded outputs of TensorKit.jl, and quimb, run live.
#
# ## TensorKit
#
# `tests/reference/tensorkit/` holds what TensorKit 0.17 computed for random
# tensors of twelve symmetries, with the Julia script that made it. For each
# tensor it records several leg moves, and for each of those the spectra,
# truncations, null spaces, polar factors and exponentials. It also has closed
# networks of fermions. We recompute all of it twice: on the plain reference
# path, and on the tuned NumPy path that runs by default, whose differences the
# picture shows. `make validate DATA=file.json.gz` does the same for any such
# file, and on JAX arrays too.

# %%
import numpy as np

import tenet
from book.validation.compare import compare, compare_all
from book.validation.records import Reader, read

data = read()
for path in "reference", "numpy":
    errors, mismatches = compare_all(data, path)
    checks = sum(map(len, errors.values()))
    worst = max(max(gaps) for gaps in errors.values())
    assert not mismatches and worst < 1e-10
    print(f"{path:>9}: {checks} checks, the worst off by {worst:.0e}")

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

names, facts = (list(dict.fromkeys(column)) for column in zip(*errors))
grid = np.full((len(facts), len(names)), np.nan)
for (name, fact), gaps in errors.items():
    grid[facts.index(fact), names.index(name)] = np.log10(max(*gaps, 1e-17))
fig, ax = plt.subplots(figsize=(6.5, 5), layout="constrained")
image = ax.imshow(grid, vmin=-17, vmax=-10, cmap="YlGnBu", aspect="auto")
ax.set_xticks(range(len(names)), names, rotation=45, ha="right")
ax.set_yticks(range(len(facts)), facts)
fig.colorbar(image, label="log₁₀ of the largest difference")
plt.show()

# %% [markdown]
# Could this comparison fail? Let us exchange over and under in one recorded
# braid. The norm is none the wiser, but the blocks are.

# %%
import copy

case = copy.deepcopy(
    next(c for c in data["tree_cases"] if c["id"] == "Fibonacci-tree-4")
)
move = next(p for p in case["partitions"] if p["kind"] == "braid")
move["levels"] = [-level for level in move["levels"]]
found = compare("Fibonacci", "case", case)
assert max(found["norm"]) < 1e-10 < 0.1 < max(found["leg moves"])

# %% [markdown]
# ## quimb
#
# The six cutoff modes are quimb's, and quimb works on dense arrays. With
# charges, both libraries must keep the same values. With spins, quimb may cut
# through a multiplet. We then keep that multiplet whole, since dropping it
# would exceed the cutoff.

# %%
import os

os.environ["NUMBA_DISABLE_JIT"] = "1"  # quimb would spend 20 s compiling
import quimb.tensor as qtn

from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import SU2, U1, SU2Sector


def by_quimb(matrix: np.ndarray, **request: object) -> np.ndarray:
    """The singular values that quimb keeps."""
    tensor = qtn.Tensor(matrix, inds="ab")
    return tensor.split(
        "a", absorb=None, get="arrays", method="svd", **request
    )[1]


def by_tenet(t: SymmetricTensor, **request: object) -> np.ndarray:
    s = linalg.svd_truncated(t, **request)[1]
    return np.sort(s.to_dense().diagonal())[::-1]


cutoffs = {
    "abs": 1.0,
    "rel": 0.3,
    "sum2": 3.0,
    "rsum2": 0.03,
    "sum1": 4.0,
    "rsum1": 0.15,
}
charges = GradedSpace.new(U1, {-1: 5, 0: 8, 1: 5})
spins = GradedSpace.new(
    SU2, {SU2Sector(0): 6, SU2Sector(1): 5, SU2Sector(2): 3}
)
for mode, cutoff in cutoffs.items():
    request = {"cutoff": cutoff, "cutoff_mode": mode}
    for space in charges, spins:
        t = SymmetricTensor.random([Leg(space, OUT), Leg(space, IN)], seed=1)
        ours, theirs = (
            by_tenet(t, **request),
            by_quimb(t.to_dense(), **request),
        )
        assert 0 < len(theirs) <= len(ours) < space.dim
        assert np.allclose(ours[: len(theirs)], theirs)
        assert np.allclose(ours[len(theirs) :], theirs[-1])
        assert space is spins or len(ours) == len(theirs)
        print(
            f"{mode:>5} {space.provider!r:>3}: {len(ours)} and {len(theirs)}"
        )

# %% [markdown]
# ## Where the conventions differ
#
# Away from thresholds the three libraries agree. Exactly on them they do not:
#
# | Situation | tenet | quimb | TensorKit |
# |---|---|---|---|
# | a value equals an `abs` cutoff | dropped | dropped | kept |
# | a tail equals a `sum2` cutoff | kept | dropped | dropped |
# | `abs` cutoff 0, and a value 0 | dropped | kept | not recorded |
# | nothing survives | `ValueError` | keeps one value | an empty bond |
# | tied values | lowest sector first | no sectors | its own order of sectors |
#
# TensorKit's truncation error is the square root of our `discarded_weight`,
# and its relative tolerance refers to the norm unless told `p=Inf`.
#
# Here are the first four rows, from quimb itself and from the records.

# %%
records = {case["id"]: case for case in data["edge_cases"]}


def by_tensorkit(name: str) -> int:
    return sum(records[name]["kept"]["degeneracies"])


def diagonal(*values: float) -> SymmetricTensor:
    space = GradedSpace.new(U1, {0: len(values)})
    return tenet.from_dense(np.diag(values), [Leg(space, OUT), Leg(space, IN)])


def counts(t: SymmetricTensor, **request: object) -> tuple[int, int]:
    return len(by_tenet(t, **request)), len(by_quimb(t.to_dense(), **request))


t = diagonal(4, 3, 2, 1)  # the values of TensorKit's records, too
assert counts(t, cutoff=2.0, cutoff_mode="abs") == (2, 2)
assert by_tensorkit("value-on-threshold") == 3
assert counts(t, cutoff=1.0, cutoff_mode="sum2") == (4, 3)
assert by_tensorkit("error-on-threshold") == 3
assert counts(diagonal(1, 0), cutoff=0.0, cutoff_mode="abs") == (1, 2)

with np.testing.assert_raises_regex(ValueError, "drop every value"):
    by_tenet(t, cutoff=9.0, cutoff_mode="abs")
assert len(by_quimb(t.to_dense(), cutoff=9.0, cutoff_mode="abs")) == 1
assert by_tensorkit("nothing-fits") == 0

# %% [markdown]
# On an exact tie we prefer the lower sector. TensorKit lists charges as 0, 1,
# -1, and prefers them in that order.

# %%
three = GradedSpace.new(U1, {-1: 1, 0: 1, 1: 1})
ours = linalg.select_bond(tenet.identity(three), max_bond=2).bond
assert ours == GradedSpace.new(U1, {-1: 1, 0: 1})
theirs = Reader("U1").space(records["exact-tie"]["kept"])
assert theirs == GradedSpace.new(U1, {0: 1, 1: 1})
