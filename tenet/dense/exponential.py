# Exported from notebooks/2_blocks/05_exponential.py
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


def pade(a: Matrix) -> Matrix:
    excess = max(0, exponent_of(a) - np.finfo(a.dtype).maxexp // 12)
    result = scipy.linalg.expm(rescaled(a, -excess))
    for _ in range(excess):
        result = result @ result
    return np.asarray(result, a.dtype)


def expm_stack(stack: Matrix) -> Matrix:
    result = taylor(stack)
    return np.stack([pade(a) for a in stack]) if result is None else result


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
