# %% [markdown]
# # Exponentials and powers
#
# Time evolution needs $e^A = \sum_k A^k/k!$. Summing that series as it
# stands is a famous way to get a wrong answer: for $e^{-30}$ the terms grow
# to $10^{12}$ before they cancel to $10^{-13}$.

# %% tags=["export"] module="tenet.dense.exponential"
"""The exponential of NumPy matrices, by scaling and squaring."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
import scipy.linalg

from tenet.dense.magnitude import exponent_of, rescaled
from tenet.dense.packing import Indices, Matrix, Packing
from tenet.dense.threads import run_each

# %%
naive = sum((-30.0) ** k / math.factorial(k) for k in range(150))
assert abs(naive / math.exp(-30) - 1) > 1e6

# %% [markdown]
# *Scaling and squaring* avoids the hump. Since $e^A = (e^{A/2^s})^{2^s}$,
# we halve $A$ until its series is tame, sum that, and square $s$ times.
#
# The series needs few matrix products if its terms are taken four at a
# time, as Paterson and Stockmeyer noticed:
#
# $$e^A \approx B_0 + A^4\big(B_1 + A^4(B_2 + \dots)\big),\qquad
# B_i = \sum_{j=0}^{3} \frac{A^j}{(4i+j)!}.$$
#
# Twenty terms cost seven products and no linear solve. Having $A^4$ also
# gives a sharp measure of size, $\eta = \lVert A^4\rVert^{1/4}$, which for
# a large matrix is far below $\lVert A\rVert_F$. After $g$ groups, the
# first omitted group is at most
#
# $$\frac{\eta^{4g}}{(4g)!}\sum_{j=0}^{3}
# \Big(\frac{\lVert A\rVert}{4g+1}\Big)^j,$$
#
# and we add groups until that is below rounding.

# %% tags=["export"]
TAYLOR = np.array([1 / math.factorial(k) for k in range(40)]).reshape(-1, 4)
TAME = 1.25  # the largest eta for which the series is summed
MOST_SQUARINGS = 5


def largest_norm(stack: Matrix) -> float:
    rows = stack.reshape(len(stack), -1)
    return math.sqrt(np.vecdot(rows, rows).real.max())


def taylor(stack: Matrix) -> Matrix | None:
    """The exponential of each matrix, or None if one is too large."""
    count, n, _ = stack.shape
    with np.errstate(over="ignore"):
        norm = largest_norm(stack)
    if norm > 1e3:
        return None
    powers = np.empty((4, *stack.shape), stack.dtype)
    powers[0], powers[1] = np.eye(n), stack
    square = np.matmul(stack, stack, out=powers[2])
    np.matmul(square, stack, out=powers[3])
    fourth = square @ square
    eta = largest_norm(fourth) ** 0.25
    squarings = math.ceil(math.log2(eta / TAME)) if eta > TAME else 0
    if squarings > MOST_SQUARINGS:
        return None

    scale, groups = 0.5**squarings, 1
    rounding = np.finfo(stack.dtype).eps / 2
    while (scale * eta) ** (4 * groups) * (
        1 + scale * norm / (4 * groups + 1)
    ) ** 3 > rounding * math.factorial(4 * groups):
        groups += 1
    terms = TAYLOR[:groups]
    if squarings:
        terms = terms * scale ** np.arange(4 * groups).reshape(-1, 4)
    parts = terms.astype(stack.dtype).dot(powers.reshape(4, -1))
    parts = parts.reshape(groups, count, n, n)
    result: Matrix = parts[-1]
    for part in parts[-2::-1]:
        result = fourth @ result
        result += part
    for _ in range(squarings):
        result = result @ result
    return result


# %% [markdown]
# Every squaring doubles the rounding error. For the rare matrix that needs
# many, we hand over to SciPy, whose Padé approximant needs fewer and which
# treats triangular matrices exactly. SciPy in turn overflows on the powers
# of an enormous matrix, so that is scaled first.


# %% tags=["export"]
def pade(a: Matrix) -> Matrix:
    excess = max(0, exponent_of(a) - np.finfo(a.dtype).maxexp // 12)
    result = scipy.linalg.expm(rescaled(a, -excess))
    for _ in range(excess):
        result = result @ result
    return np.asarray(result, a.dtype)


def expm_stack(stack: Matrix) -> Matrix:
    result = taylor(stack)
    return np.stack([pade(a) for a in stack]) if result is None else result


# %%
rng = np.random.default_rng(0)
a = rng.normal(size=(1, 30, 30))
for size in 1e-3, 0.1, 1, 10:
    exact = scipy.linalg.expm(size * a)
    error = np.linalg.norm(expm_stack(size * a) - exact)
    assert error < 1e-12 * np.linalg.norm(exact)
assert np.isclose(expm_stack(np.full((1, 1, 1), -30.0)), math.exp(-30), atol=0)
assert expm_stack(-1e300 * np.array([[[2.0, 1], [1, 2]]])).max() == 0

# %% [markdown]
# ## Small blocks together
#
# For a 4 x 4 block those twenty NumPy calls are pure overhead. But padding
# a matrix with zeros only pads its exponential with an identity, so blocks
# of similar size can share one stack, and one set of calls.

# %% tags=["export"]
STACKED = 48  # larger blocks go alone, without padding


@functools.lru_cache(maxsize=128)
def stacks_of(
    packing: Packing,
) -> list[tuple[Indices | slice, Indices | slice, tuple[int, int, int]]]:
    """Each stack's entries in the buffer, their places in it, its shape."""
    stacks: list[tuple[Any, Any, tuple[int, int, int]]] = []
    classes: dict[int, list[tuple[slice, int]]] = {}
    for span, (n, _) in packing.parts:
        if n > STACKED:
            stacks.append((span, slice(None), (1, n, n)))
        elif n:
            classes.setdefault((n - 1) // 12, []).append((span, n))
    for members in classes.values():
        sizes = np.array([n for _, n in members])
        inside = np.arange(sizes.max()) < sizes[:, None]
        used = inside[:, :, None] & inside[:, None, :]
        entries = np.r_[tuple(span for span, _ in members)]
        stacks.append((entries, np.flatnonzero(used), used.shape))
    return stacks


def expm(flat: Matrix, packing: Packing) -> Matrix:
    """The exponential of every (square, finite) matrix in a buffer."""
    result = np.empty_like(flat)

    def exponentiate(entries: Any, places: Any, shape: Any) -> None:
        stack = np.zeros(math.prod(shape), flat.dtype)
        stack[places] = flat[entries]
        result[entries] = expm_stack(stack.reshape(shape)).ravel()[places]

    if stacks := stacks_of(packing):
        run_each(
            exponentiate,
            list(zip(*stacks)),
            packing.work,
            lambda _, __, shape: shape[0] * shape[1] ** 3,
        )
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
    for log, result in zip(errors.values(), (series, expm_stack(a[None]))):
        log.append(np.linalg.norm(result - exact) / np.linalg.norm(exact))
assert max(errors["scaling and squaring"]) < 1e-13 < errors["bare series"][-1]

fig, ax = plt.subplots(figsize=(6, 3), layout="constrained")
for label, log in errors.items():
    ax.loglog(times, log, ".-", label=label)
ax.set(xlabel="norm of A", ylabel="relative error")
ax.legend()
plt.show()

# %% [markdown]
# ## Powers and logarithms
#
# A function of a matrix acts on its eigenvalues: $f(A) = V f(W) V^{-1}$. For a
# Hermitian matrix that is also the algorithm. Others may have no good $V$, and
# go to SciPy's Schur methods.
#
# A density matrix often has eigenvalues like $-10^{-17}$. Taken at face value
# they would make its square root complex, so within rounding of the *whole*
# buffer we count them as zero.

# %% tags=["export"] module="tenet.dense.powers"
"""Principal powers and logarithms of NumPy matrices."""

from tenet.dense import drivers
from tenet.dense.magnitude import vector_norm
from tenet.dense.packing import join


def of_values(
    values: Matrix, exponent: float | None, size: Any = None
) -> Matrix:
    """A power, or for None the logarithm; rounding is relative to `size`."""
    if values.dtype.kind != "c":
        size = vector_norm(values) if size is None else size
        noise = 8 * np.finfo(values.dtype).eps * size
        values = np.where(values < -noise, values, values.clip(0))
        values = values + 0j if (values < 0).any() else values
    with np.errstate(all="ignore"):
        return np.log(values) if exponent is None else values**exponent


def by_schur(a: Matrix, exponent: float | None) -> Matrix:
    size = float(abs(a).max())
    unit = a.astype(np.result_type(a, float)) / size
    result: Matrix
    if exponent is None:
        result = scipy.linalg.logm(unit) + math.log(size) * np.eye(len(a))
    elif exponent == 0.5:
        result = scipy.linalg.sqrtm(unit) * size**0.5
    else:
        result = scipy.linalg.fractional_matrix_power(unit, exponent)
        result = result * np.power(size, exponent)
    rounding = 100 * np.finfo(a.dtype).eps * abs(result).max()
    if a.dtype.kind != "c" and abs(result.imag).max() <= rounding:
        return result.real.astype(a.dtype)
    return result.astype(np.promote_types(a.dtype, np.complex64))


def power(flat: Matrix, packing: Packing, exponent: float | None) -> Matrix:
    """The function of every matrix in a buffer; not finite if it has none."""
    size = vector_norm(flat)

    def one(a: Matrix) -> Any:
        # Only for a positive power may a small block pass for noise.
        scale = size if (exponent or 0) > 0 else vector_norm(a.ravel())
        if (
            abs(a - a.conj().T).max(initial=0)
            > 8 * np.finfo(a.dtype).eps * scale
        ):
            return by_schur(a, exponent)
        w, v = drivers.eigh(0.5 * a + 0.5 * a.conj().T)
        with np.errstate(all="ignore"):
            return np.matmul(v * of_values(w, exponent, scale), v.conj().T)

    blocks = (packing.split(flat),)
    return join(
        run_each(one, blocks, 20 * packing.work, lambda a: len(a) ** 3)
    )


# %%
state = rng.normal(size=6)
rho, triangle = np.outer(state, state), np.array([[4.0, 5], [0, 9]])
packing = Packing([(6, 6), (2, 2)])
roots = packing.split(power(join([rho, triangle]), packing, 0.5))
assert np.linalg.eigvalsh(rho)[0] < 0 and roots[0].dtype == float
assert np.allclose(roots[0] @ roots[0], rho)
assert np.allclose(roots[1], [[2, 1], [0, 3]])
