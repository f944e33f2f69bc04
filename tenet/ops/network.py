# Exported from notebooks/4_tensors/09_contraction.py
"""Contraction of a network, in Einstein's notation."""

from __future__ import annotations

import contextlib
import functools
import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, TypeAlias

import opt_einsum

from tenet.cache import cached
from tenet.errors import CapabilityError
from tenet.ops.contraction import (
    arranged,
    check_joinable,
    close_loops,
    join,
)
from tenet.structure.legs import Leg
from tenet.tensor import SymmetricTensor, check_tensor

Operand: TypeAlias = tuple[SymmetricTensor, list[Hashable]]


@cached()
def parse(equation: str) -> tuple[list[str], str]:
    inputs, arrow, output = "".join(equation.split()).partition("->")
    terms, counts = inputs.split(","), Counter(inputs.replace(",", ""))
    if not all(letter.isalpha() for letter in (*counts, *output)):
        raise ValueError(
            f"an equation names each axis by one letter, unlike {equation!r}"
        )
    free = sorted(letter for letter, count in counts.items() if count == 1)
    if max(counts.values(), default=0) > 2 or (
        arrow and sorted(output) != free
    ):
        raise ValueError(
            f"in {equation!r}, each letter must join two axes, or else name "
            "one axis and one of the result; any other sum breaks the symmetry"
        )
    return terms, output if arrow else "".join(free)


@cached()
def best_order(terms: tuple[str, ...], shapes: Any, optimize: Any) -> Any:
    counts = Counter("".join(terms))
    equation = (
        ",".join(terms) + "->" + "".join(x for x in counts if counts[x] == 1)
    )
    try:
        return opt_einsum.contract_path(
            equation, *shapes, shapes=True, optimize=optimize
        )[0]
    except (KeyError, IndexError) as error:
        raise ValueError(
            f"cannot use optimize={optimize!r}: {error}"
        ) from None


def size_of(leg: Leg) -> int:
    """The number of multiplets, rounded to a power of the root of two."""
    return round(
        math.sqrt(2 ** round(2 * math.log2(leg.space.reduced_dim + 1)))
    )


def join_named(first: Operand, second: Operand) -> Operand:
    (a, mine), (b, theirs) = first, second
    shared = [name for name in mine if name in theirs]
    t, free = join(
        a, b, tuple(map(mine.index, shared)), tuple(map(theirs.index, shared))
    )
    names = mine + theirs
    return t, [names[axis] for axis in free]


def planar_steps(operands: list[Operand]) -> Iterator[tuple[int, ...]]:
    """All pairs: joined ones first, and those with small results first."""

    def cost(pair: tuple[int, ...]) -> tuple[bool, int]:
        legs = [
            x for i in pair for x in zip(operands[i][1], operands[i][0].legs)
        ]
        counts = Counter(name for name, _ in legs)
        size = math.prod(
            size_of(leg) for name, leg in legs if counts[name] == 1
        )
        return len(counts) == len(legs), size

    pairs = sorted(itertools.combinations(range(len(operands)), 2), key=cost)
    return (pair for pair in pairs if cost(pair)[0] == cost(pairs[0])[0])


def contract_step(
    operands: list[Operand], step: Sequence[int]
) -> list[Operand]:
    joined = functools.reduce(join_named, [operands[i] for i in sorted(step)])
    return [x for i, x in enumerate(operands) if i not in step] + [joined]


def contract_planar(operands: list[Operand]) -> list[Operand]:
    *steps, last = planar_steps(operands)
    for step in steps:
        with contextlib.suppress(CapabilityError):
            return contract_step(operands, step)
    return contract_step(operands, last)


def einsum(
    equation: str, *tensors: SymmetricTensor, optimize: Any = "auto"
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
    terms, output = parse(equation)
    if (ranks := [t.ndim for t in tensors]) != list(map(len, terms)):
        raise ValueError(
            f"{equation!r} does not fit tensors with {ranks} legs"
        )
    seen: dict[str, tuple[Leg, tuple[int, Any]]] = {}
    for number, (t, term) in enumerate(zip(tensors, terms)):
        for axis, (letter, leg) in enumerate(zip(term, t.legs)):
            where = axis, f"operand {number} ({letter!r})"
            if letter in seen:
                check_joinable(seen[letter][0], leg, seen[letter][1], where)
            seen[letter] = leg, where

    operands = [close_loops(t, list(term)) for t, term in zip(tensors, terms)]
    if len(operands) > 2 and tensors[0].provider.symmetric:
        names = tuple("".join(map(str, x)) for _, x in operands)
        shapes = tuple(tuple(map(size_of, t.legs)) for t, _ in operands)
        strategy = (
            tuple(tuple(x) for x in optimize if x != "einsum_path")
            if isinstance(optimize, list)
            else optimize
        )
        for step in best_order(names, shapes, strategy):
            operands = contract_step(operands, step)
    while len(operands) > 2:
        operands = contract_planar(operands)
    t, have = functools.reduce(join_named, operands)
    return arranged(
        t, have, {letter: seen[letter][0].side for letter in output}
    )
