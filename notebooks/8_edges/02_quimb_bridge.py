# %% [markdown]
# # To quimb and back
#
# quimb can draw a network, find a good order in which to contract it, and run
# many algorithms on it. Its tensor is an array with a *name* for each axis,
# and equal names are contracted. Can we lend it ours?
#
# The way there is the [dense form](../4_tensors/06_convert.py), with names
# attached. The way back needs the legs again, since the array has forgotten
# them. Both are short, and most of this chapter is about when they would give
# a wrong answer.
#
# quimb is slow to import and not everyone has it, so we fetch it only when
# it is needed.

# %% tags=["export", "hide-input"] module="tenet.extras"
"""Libraries that only some functions need."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence, Set
from types import ModuleType
from typing import Any

from tenet.arguments import as_flag
from tenet.errors import CapabilityError
from tenet.ops.convert import from_dense, to_dense
from tenet.structure.expansion import dense_shape
from tenet.structure.layout import Structure, as_structure
from tenet.structure.legs import Leg
from tenet.symmetry.protocol import twist_of
from tenet.tensor import SymmetricTensor, check_tensor


# %% tags=["export"]
def require(module: str, user: str, extra: str | None = None) -> ModuleType:
    """Import a module, or say who needs it and how to get it."""
    package = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or package).partition(".")[0] != package:
            raise  # it is there, but lacks something of its own
        other = f", or install tenet with its `{extra}` extra" if extra else ""
        raise ModuleNotFoundError(
            f"{user} needs {package}: run `pip install {package}`{other}",
            name=package,
        ) from error


# %% [markdown]
# ## What an array cannot remember
#
# quimb transposes its arrays whenever it likes, and never adds a sign. That
# is right for bosons alone. Anyons have no array in the first place. Fermions
# are the dangerous case: they have one, and every call on it succeeds. So we
# refuse any leg with a fermion on it, unless the caller takes charge of the
# signs. A fermion is a sector whose twist is $-1$.

# %% tags=["export"] module="tenet.quimb_bridge"
"""Conversion to and from quimb's dense tensors."""


def _check_crossings(structure: Structure, ignore_signs: bool) -> None:
    """Raise unless the legs can be permuted like the axes of an array."""
    dense_shape(structure)  # refuses anyons, whatever the flag says
    if as_flag(ignore_signs, "ignore_signs"):
        return
    provider, abelian = structure.provider, structure.provider.abelian
    advice = "Pass ignore_signs=True if you account for that yourself"
    if not provider.symmetric:
        raise CapabilityError(
            f"for {provider!r} it matters how legs cross, which a dense "
            f"quimb tensor forgets. {advice}"
        )
    for axis, leg in enumerate(structure.legs):
        for c in leg.space.labels.sectors:
            odd = provider.is_odd(c)
            if odd or (not abelian and twist_of(provider, c).real < 0):
                raise CapabilityError(
                    f"axis {axis} holds the fermion {provider.describe(c)}, "
                    "and quimb transposes and contracts dense tensors "
                    f"without fermionic signs. {advice}"
                )


def _as_names(inds: Iterable[str], rank: int) -> tuple[str, ...]:
    """Accept one distinct name for each axis."""
    if isinstance(inds, Set) or not hasattr(inds, "__iter__"):
        raise TypeError(f"expected a sequence of index names, not {inds!r}")
    names = tuple(inds)
    if len(names) != rank:
        raise ValueError(f"{rank} legs need {rank} index names, not {names}")
    if len(set(names)) < rank:
        raise ValueError(f"an index name is repeated in {names}")
    return names


# %% [markdown]
# After those checks, the conversion is one line.


# %% tags=["export"]
def to_quimb(
    t: SymmetricTensor,
    inds: Sequence[str],
    tags: str | Sequence[str] | None = None,
    *,
    ignore_signs: bool = False,
) -> Any:
    """The dense form of `t`, as a ``quimb.tensor.Tensor``.

    Parameters
    ----------
    t : SymmetricTensor
        Its backend and dtype carry over.
    inds : sequence of str
        A distinct name for each axis. As in quimb, "ab" means "a", "b".
    tags : str or sequence of str, optional
    ignore_signs : bool
        Convert fermions too. quimb will treat them as bosons.

    Raises
    ------
    CapabilityError
        For anyons, and for fermions unless `ignore_signs` is set.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> tenet.to_quimb(one, ["ket", "bra"]).ind_size("ket")
    3
    """
    quimb = require("quimb.tensor", "tenet.to_quimb")
    check_tensor(t)
    names = _as_names(inds, t.ndim)
    _check_crossings(t.structure, ignore_signs)
    # No `left_inds`: quimb would take them as a promise of an isometry.
    return quimb.Tensor(to_dense(t), inds=names, tags=tags)


# %% [markdown]
# After a contraction, the order of a quimb tensor's axes is quimb's choice.
# So the safe way to give the legs back is by name.


# %% tags=["export"]
def from_quimb(
    tensor: Any,
    legs: Structure | Sequence[Leg] | Mapping[str, Leg],
    rtol: float | None = None,
    *,
    ignore_signs: bool = False,
) -> SymmetricTensor:
    """The symmetric tensor whose dense form a quimb tensor holds.

    Parameters
    ----------
    tensor : quimb.tensor.Tensor
    legs : sequence of Leg, or mapping from index name to Leg
        A sequence follows ``tensor.inds``. A mapping names every index, and
        the result has its axes in the mapping's order.
    rtol : float, optional
        As for `from_dense`.
    ignore_signs : bool
        Convert fermions too. No sign is added for any reordering.

    Raises
    ------
    ValueError
        If the legs do not fit the indices, or the array is not symmetric.
    CapabilityError
        For anyons, and for fermions unless `ignore_signs` is set.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> turned = tenet.to_quimb(one, "ab").transpose("b", "a")
    >>> tenet.from_quimb(turned, dict(zip("ab", one.legs))) == one
    True
    """
    quimb = require("quimb.tensor", "tenet.from_quimb")
    if not isinstance(tensor, quimb.Tensor):
        raise TypeError(
            f"expected a quimb Tensor, not {type(tensor).__name__}; contract "
            "a network first, and use tenet.from_dense for an array"
        )
    names = _as_names(tensor.inds, tensor.ndim)
    if isinstance(legs, Mapping):
        if set(legs) != set(names):
            raise ValueError(
                f"the tensor has the indices {names}, but legs are given "
                f"for {tuple(legs)}"
            )
        tensor, legs = tensor.transpose(*legs), list(legs.values())
    structure = as_structure(legs)
    _check_crossings(structure, ignore_signs)
    if (shape := dense_shape(structure)) != tuple(tensor.shape):
        raise ValueError(
            f"the indices {tensor.inds} have sizes {tensor.shape}, but the "
            f"legs have dimensions {shape}"
        )
    return from_dense(tensor.data, structure, rtol)


# %% [markdown]
# ## A round trip
#
# Here are two sites of a matrix product state with $SU(2)$ symmetry. quimb
# joins them, and knows nothing of spin. Yet the result is symmetric, and is
# the tensor that we get by composing maps.

# %%
import os

os.environ["NUMBA_DISABLE_JIT"] = "1"  # quimb would spend 20 s compiling
import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace
from tenet.symmetry import SU2, Fibonacci, SU2Sector, fZ2

spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
even = GradedSpace.new(SU2, {SU2Sector(0): 2, SU2Sector(2): 1})
odd = GradedSpace.new(SU2, {SU2Sector(1): 2, SU2Sector(3): 1})
a = SymmetricTensor.random([Leg(even, OUT), Leg(spin, OUT), Leg(odd, IN)], 0)
b = SymmetricTensor.random([Leg(odd, OUT), Leg(spin, IN), Leg(even, IN)], 1)

network = to_quimb(b, ["bond", "s1", "right"], tags="B") & to_quimb(
    a, ["left", "s0", "bond"], tags="A"
)
joined = network.contract()
legs = dict(zip(["left", "s0", "s1", "right"], a.codomain + b.domain))
assert joined.inds != tuple(legs)
assert tenet.allclose(from_quimb(joined, legs), a @ b)

# %% [markdown]
# Not everything that quimb does keeps the symmetry. Its truncation to rank
# three cuts through a multiplet, and the way back is then closed.

# %%
values = joined.singular_values(["left", "s0"])
assert np.isclose(values[2], values[3])
cut = joined.split(["left", "s0"], max_bond=3, method="svd").contract()
with np.testing.assert_raises_regex(ValueError, "not symmetric"):
    from_quimb(cut, legs)

# %% [markdown]
# ## The sign that goes missing
#
# Exchange the two modes of $0.8\,|00\rangle + 0.6\,|11\rangle$. Two fermions
# change places, so the overlap with the original is $0.64 - 0.36$. quimb,
# once we insist, finds that nothing has happened.

# %%
mode = Leg(GradedSpace.new(fZ2, {0: 1, 1: 1}), OUT)
pair = from_dense([[0.8, 0], [0, 0.6]], [mode, mode])
assert np.isclose(tenet.inner(pair, pair.transpose(1, 0)), 0.28)

with np.testing.assert_raises_regex(CapabilityError, "fermionic signs"):
    to_quimb(pair, "ab")
ab, ba = (to_quimb(pair, x, ignore_signs=True) for x in ("ab", "ba"))
assert np.isclose(ab @ ba, 1)

# %% [markdown]
# No flag helps with anyons. A leg of dimension $1.618$ is no axis of an array.

# %%
tau = tenet.identity(GradedSpace.new(Fibonacci, {"tau": 1}))
with np.testing.assert_raises_regex(CapabilityError, "no dense form"):
    to_quimb(tau, "ab", ignore_signs=True)

# %% [markdown]
# ## Exercises
#
# 1. quimb's `.H` conjugates the entries and leaves the names alone. Which
#    legs turn that into the adjoint?

# %% tags=["hide-cell"]
z = SymmetricTensor.random(a.legs, seed=2, dtype=complex)
mirrored = [leg.mirrored() for leg in z.legs]
conjugate = to_quimb(z, "lsr").H
assert tenet.allclose(from_quimb(conjugate, mirrored), tenet.adjoint(z))

# %% [markdown]
# 2. Make quimb find the overlap 0.28, by putting a *swap gate* where the two
#    fermionic lines cross.

# %% tags=["hide-cell"]
import quimb.tensor as qtn

gate = qtn.Tensor(np.array([[1.0, 1], [1, -1]]), inds="ab")
assert np.isclose(qtn.tensor_contract(ab, gate, ba, output_inds=()), 0.28)
