# Exported from notebooks/4_tensors/09_contraction.py
"""Contraction of a network, in Einstein's notation."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from opt_einsum import contract_path

from tenet.cache import cached
from tenet.errors import CapabilityError
from tenet.ops.contraction import (
    Axes,
    Operand,
    arranged,
    check_joinable,
    close_loops,
    join,
)
from tenet.structure.legs import Leg
from tenet.tensor import SymmetricTensor, check_tensor

Strategy: TypeAlias = str | bool | Sequence[Sequence[int]]


@cached()
def _parse(equation: str) -> tuple[list[str], str]:
    """The letters of each operand, and those of the result."""
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms, counts = inputs.split(","), Counter(inputs.replace(",", ""))
    if not all(letter.isalpha() for letter in (*counts, *output)):
        raise ValueError(
            f"an equation names each axis by one letter, unlike {equation!r}"
        )
    free = sorted(letter for letter, count in counts.items() if count == 1)
    output = output if arrow else "".join(free)
    if max(counts.values(), default=0) > 2 or sorted(output) != free:
        raise ValueError(
            f"in {equation!r}, each letter must join two axes, or else name "
            "one axis and one of the result; any other sum breaks the symmetry"
        )
    return terms, output


@cached()
def _best_order(
    terms: str, shapes: tuple[Axes, ...], optimize: Strategy
) -> list[Axes]:
    """The operands to join at each step, as ``opt_einsum`` chooses them."""
    try:
        path = contract_path(terms, *shapes, shapes=True, optimize=optimize)
    except (KeyError, IndexError) as error:
        message = f"cannot use optimize={optimize!r}: {error}"
        raise ValueError(message) from None
    return list(path[0])


def _size_of(leg: Leg) -> int:
    """The number of multiplets, rounded to a power of the root of two."""
    exponent = round(2 * math.log2(leg.space.reduced_dim + 1))
    return round(math.sqrt(2**exponent))


def _join_named(first: Operand, second: Operand) -> Operand:
    """Contract two operands over all the names that they share."""
    (a, mine), (b, theirs) = first, second
    shared = [name for name in mine if name in theirs]
    axes = tuple(map(mine.index, shared)), tuple(map(theirs.index, shared))
    t, free = join(a, b, *axes)
    names = mine + theirs
    return t, [names[axis] for axis in free]


def _contract_step(operands: list[Operand], step: Axes) -> list[Operand]:
    """Replace the operands at these positions by their contraction."""
    joined = functools.reduce(_join_named, [operands[i] for i in sorted(step)])
    return [x for i, x in enumerate(operands) if i not in step] + [joined]


def _contract_planar(operands: list[Operand]) -> list[Operand]:
    """Take the step with the smallest result in which no anyons cross."""
    sizes, connected = {}, []
    for i, j in itertools.combinations(range(len(operands)), 2):
        (a, mine), (b, theirs) = operands[i], operands[j]
        if shared := set(mine) & set(theirs):
            connected.append((i, j))
        legs = zip(mine + theirs, a.legs + b.legs)
        sizes[i, j] = math.prod(
            _size_of(y) for x, y in legs if x not in shared
        )
    *steps, last = sorted(connected or sizes, key=lambda step: sizes[step])
    for step in steps:
        with contextlib.suppress(CapabilityError):
            return _contract_step(operands, step)
    return _contract_step(operands, last)


def einsum(
    equation: str, *tensors: SymmetricTensor, optimize: Strategy = "auto"
) -> Any:
    """Contract a network, as ``numpy.einsum`` does.

    Parameters
    ----------
    equation : str
        One letter per axis. A letter either joins two axes, or names an axis
        of the result.
    *tensors : SymmetricTensor
    optimize : str or list of tuple
        A strategy of ``opt_einsum``, or an explicit order.

    Returns
    -------
    SymmetricTensor or scalar
        Free legs are unchanged. Fermionic signs are included, as by
        TensorKit's ``ncon``, and do not depend on the order.

    Notes
    -----
    Joining the domain of `a` to the codomain of `b` gives ``a @ b`` with a
    `twist` on each dual leg of the bond. For fermions, twist those legs
    once more to get ``a @ b`` itself, as when testing an isometry.

    Examples
    --------
    >>> one = tenet.identity(GradedSpace.new(U1, {0: 2, 1: 1}))
    >>> float(tenet.einsum("ab,bc,ca", one, one, one))
    3.0
    """
    if not isinstance(equation, str):
        raise TypeError(
            "the first argument must be an equation, such as 'ab,bc->ac'"
        )
    check_tensor(*tensors)
    terms, output = _parse(equation)
    if (ranks := [t.ndim for t in tensors]) != list(map(len, terms)):
        raise ValueError(
            f"{equation!r} does not fit tensors with {ranks} legs"
        )
    seen: dict[str, tuple[Leg, tuple[int, str]]] = {}
    for number, (t, term) in enumerate(zip(tensors, terms)):
        for axis, (letter, leg) in enumerate(zip(term, t.legs)):
            where = axis, f"operand {number} ({letter!r})"
            if letter in seen:
                check_joinable(seen[letter][0], leg, seen[letter][1], where)
            seen[letter] = leg, where

    operands = [close_loops(t, list(term)) for t, term in zip(tensors, terms)]
    if len(operands) > 2 and tensors[0].provider.symmetric:
        names = ",".join("".join(map(str, x)) for _, x in operands)
        shapes = tuple(tuple(map(_size_of, t.legs)) for t, _ in operands)
        if isinstance(optimize, list):
            optimize = tuple(tuple(x) for x in optimize if x != "einsum_path")
        for step in _best_order(names, shapes, optimize):
            operands = _contract_step(operands, step)
    while len(operands) > 2:
        operands = _contract_planar(operands)
    t, have = functools.reduce(_join_named, operands)
    return arranged(t, have, {x: seen[x][0].side for x in output})
