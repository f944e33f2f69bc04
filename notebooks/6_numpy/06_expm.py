# %% [markdown]
# # The exponential
#
# Time evolution needs $e^A = \sum_k A^k/k!$. Summing that series as it
# stands is a famous way to get a wrong answer: for $e^{-30}$ the terms grow
# to $10^{12}$ before they cancel to $10^{-13}$.

# %% tags=["export", "hide-input"] module="tenet.backends.numpy.expm"
"""The exponential of NumPy matrices, by scaling and squaring."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from tenet.backends.numpy.threads import run_each
from tenet.blocks.packing import Indices, Matrix, Packing
from tenet.blocks.stacks import arrange, locate, one_per_sheet, stack_shape
from tenet.cache import cached_arrays
from tenet.dense import exponential
from tenet.dense.magnitude import vector_norm

# %%
naive = sum((-30.0) ** k / math.factorial(k) for k in range(150))
assert abs(naive / math.exp(-30) - 1) > 1e6

# %% [markdown]
# *Scaling and squaring* avoids the hump. Since $e^A = (e^{A/2^s})^{2^s}$,
# we halve $A$ until its series is tame, sum that, and square $s$ times.
#
# A polynomial of degree 18 is enough once $\lVert A\rVert\approx1$, and it
# takes surprisingly few matrix products. Bader, Blanes and Casas found a way
# with five: form $A^2$, $A^3$ and $A^6$, take five linear combinations $B_k$
# of these powers, and then
#
# $$M = B_1B_5 + B_4,\qquad e^A\approx B_2 + (B_3 + M)\,M .$$

# %% tags=["export"]
# The coefficients of 1, A, A², A³ and A⁶ in each combination.
# fmt: off
COMBINATIONS = np.array([
    [0, -0.10036558103014462, -0.008029246482411569,
     -0.00089213849804573, 0],
    [0, 0.3978497494996451, 1.3678377846041172,
     0.49828962252538267, -0.0006378981945947233],
    [-10.967639605296206, 1.680158138789062, 0.05717798464788655,
     -0.0069821012248805206, 3.3497501708607047e-05],
    [-0.09043168323908106, -0.06764045190713819, 0.06759613017704597,
     0.029555257042931552, -1.391802575160607e-05],
    [0, 0, -0.09233646193671186,
     -0.016936493900208172, -1.400867981820361e-05],
])
# fmt: on
DEGREES = np.array([0, 1, 2, 3, 6])

# %% [markdown]
# Such numbers are not to be taken on trust. Multiplied out, they must give
# $1/k!$ for every $k$ up to 18.

# %%
table = np.zeros((5, 7))
table[:, DEGREES] = COMBINATIONS
b1, b2, b3, b4, b5 = map(np.polynomial.Polynomial, table)
m = b1 * b5 + b4
factorials = [float(math.factorial(k)) for k in range(19)]
assert np.allclose(
    (b2 + (b3 + m) * m).coef * factorials, 1, rtol=1e-14, atol=0
)

# %% [markdown]
# How often must we halve? The first term left out is at most $\lVert
# A^6\rVert^3\lVert A\rVert/19!$, and each halving divides it by $2^{19}$.
# Using $A^6$ matters: for a large matrix, $\lVert A^6\rVert^{1/6}$ is far
# below $\lVert A\rVert$.

# %% tags=["export"]
MOST_SQUARINGS = 5


def _largest_norm(stack: Matrix) -> float:
    """The largest Frobenius norm of a matrix in the stack."""
    if len(stack) == 1:
        return float(vector_norm(stack.ravel()))
    rows = stack.reshape(len(stack), -1)
    return math.sqrt(np.vecdot(rows, rows).real.max())


def _taylor(stack: Matrix) -> Matrix | None:
    """The exponential of each matrix, or None if one is too large."""
    count, n, _ = stack.shape
    if not (norm := _largest_norm(stack)) < 1e3:
        return None
    a, square, cube, sixth = powers = np.empty((4, count, n, n), stack.dtype)
    a[...] = stack
    np.matmul(a, a, square)
    np.matmul(square, a, cube)
    np.matmul(cube, cube, sixth)

    omitted = _largest_norm(sixth) ** 3 * norm * (1 + norm / 20)
    excess = omitted / math.factorial(19) / float(np.finfo(a.dtype).eps)
    squarings = math.ceil(math.log2(excess) / 19) if excess > 1 else 0
    if squarings > MOST_SQUARINGS:
        return None
    weights = COMBINATIONS
    if squarings:
        weights = weights * 0.5 ** (squarings * DEGREES)
    weights = weights.astype(a.dtype, copy=False)
    combined = weights[:, 1:].dot(powers.reshape(4, -1))
    combined.reshape(5, count, -1)[2:4, :, :: n + 1] += weights[2:4, :1, None]
    b1, b2, b3, b4, b5 = combined.reshape(5, count, n, n)
    b4 += np.matmul(b1, b5, square)
    b3 += b4
    result: Matrix = np.matmul(b3, b4, cube)
    result += b2
    for _ in range(squarings):
        result = result @ result
    return result


# %% [markdown]
# Every squaring doubles the rounding error. For the rare matrix that needs
# many, we hand over to [SciPy](../2_blocks/06_powers.py), whose Padé
# approximant needs fewer and which treats triangular matrices exactly.


# %% tags=["export"]
def _expm_stack(stack: Matrix) -> Matrix:
    """The exponential of each matrix in a stack."""
    if (result := _taylor(stack)) is not None:
        return result
    return np.stack([exponential.expm(a) for a in stack])


# %%
import scipy.linalg

rng = np.random.default_rng(0)
a = rng.normal(size=(1, 30, 30))
for size in 1e-3, 0.1, 1, 10:
    exact = scipy.linalg.expm(size * a)
    error = np.linalg.norm(_expm_stack(size * a) - exact)
    assert error < 1e-12 * np.linalg.norm(exact)
assert np.isclose(
    _expm_stack(np.full((1, 1, 1), -30.0)), math.exp(-30), atol=0
)
assert _expm_stack(-1e300 * np.array([[[2.0, 1], [1, 2]]])).max() == 0

# %% [markdown]
# ## Small blocks together
#
# For a 4 x 4 block those twenty NumPy calls are pure overhead. But padding
# a matrix with zeros only pads its exponential with an identity, so blocks
# of similar size can share one [stack](05_stacks.py), and one set of calls.
# A block that is alone needs no tables, as it is a slice of the buffer.

# %% tags=["export"]
LARGEST_STACKED = 48  # rows; a larger block is a stack by itself
FREE_WASTE = 24_000  # multiply-adds of padding that a set of calls is worth


class _Places(NamedTuple):
    """Where the entries of a stack of this `shape` lie."""

    shape: tuple[int, ...]
    in_buffer: Indices | slice
    in_stack: Indices | None = None


@cached_arrays(most=128)
def _places_of(packing: Packing) -> list[_Places]:
    """The stacks on which the blocks of a buffer are exponentiated."""
    sizes = [n for n, _ in packing.shapes]
    small = [(n, n, n) if n <= LARGEST_STACKED else (0, 0, 0) for n in sizes]
    alone = [i for i, n in enumerate(sizes) if n > LARGEST_STACKED]
    places = []
    for stack in arrange(small, one_per_sheet, FREE_WASTE):
        if len(stack.members) == 1:
            alone += stack.members
        else:
            shape = stack_shape(packing, stack)
            places.append(_Places(shape, *locate(packing, stack, shape)))
    parts = [packing.parts[i] for i in alone]
    return [_Places((1, *shape), span) for span, shape in parts] + places


# %% [markdown]
# The stacks are independent, so large ones may go to several threads.


# %% tags=["export"]
def expm(flat: Matrix, packing: Packing) -> Matrix:
    """The exponential of every (square, finite) matrix in a buffer."""
    result, stacks = np.empty_like(flat), _places_of(packing)

    def exponentiate(places: _Places) -> None:
        """Fill in the result for one stack."""
        shape, in_buffer, in_stack = places
        if in_stack is None:
            stack = flat[in_buffer].reshape(shape)
            result[in_buffer] = _expm_stack(stack).ravel()
        else:
            stack = np.zeros(shape, flat.dtype)
            stack.ravel()[in_stack] = flat[in_buffer]
            result[in_buffer] = _expm_stack(stack).take(in_stack)

    def costs() -> list[int]:
        """The multiply-adds in one product of each stack."""
        return [math.prod(x.shape) * x.shape[1] for x in stacks]

    run_each(exponentiate, [stacks], 6 * packing.work, costs)
    return result


# %%
packing = Packing([(n, n) for n in (1, 3, 8, 20, 60)])
flat = 0.1 * rng.normal(size=packing.size)
for block, result in zip(*map(packing.split, (flat, expm(flat, packing)))):
    assert np.allclose(result, scipy.linalg.expm(block), rtol=0, atol=1e-14)

# %% [markdown]
# The picture compares the bare series with scaling and squaring, on a
# matrix whose exponential we know from its eigenvalues.

# %% tags=["hide-input"]
import matplotlib.pyplot as plt

q, _ = np.linalg.qr(rng.normal(size=(8, 8)))
levels, times = np.linspace(0.5, 1, 8), np.geomspace(0.1, 40, 30)
errors = {"bare series": [], "scaling and squaring": []}
for time in times:
    a, exact = -time * (q * levels @ q.T), q * np.exp(-time * levels) @ q.T
    term = series = np.eye(8)
    for k in range(1, 200):
        term = term @ a / k
        series = series + term
    for log, result in zip(errors.values(), (series, _expm_stack(a[None]))):
        log.append(np.linalg.norm(result - exact) / np.linalg.norm(exact))
assert max(errors["scaling and squaring"]) < 1e-13 < errors["bare series"][-1]

fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for label, log in errors.items():
    ax.loglog(times, log, ".-", label=label)
ax.set(xlabel="norm of A", ylabel="relative error")
ax.legend()
plt.show()

# %% [markdown]
# ## Exercises
#
# 1. Check that $\det e^A = e^{\operatorname{tr}A}$.

# %% tags=["hide-cell"]
a = rng.normal(size=(5, 5))
assert np.isclose(np.linalg.det(_expm_stack(a[None])[0]), np.exp(a.trace()))
