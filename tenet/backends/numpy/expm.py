# Exported from notebooks/6_numpy/06_expm.py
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


def _expm_stack(stack: Matrix) -> Matrix:
    """The exponential of each matrix in a stack."""
    if (result := _taylor(stack)) is not None:
        return result
    return np.stack([exponential.expm(a) for a in stack])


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
