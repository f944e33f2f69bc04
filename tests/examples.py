"""Symmetries, strategies and small helpers that the tests share."""

import string
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.symmetry import (
    SU2,
    U1,
    Z2,
    Fibonacci,
    Ising,
    SU2Sector,
    Trivial,
    ZNProvider,
    fZ2,
)

ROOT = Path(__file__).parents[1]
SPINS = [SU2Sector(two_j) for two_j in range(4)]
GROUPS = {
    Trivial: [0],
    Z2: [0, 1],
    ZNProvider(3): [0, 1, 2],
    U1: [-1, 0, 1, 2],
    SU2: SPINS,
    U1 * SU2: [(0, SPINS[0]), (1, SPINS[1]), (-1, SPINS[1]), (0, SPINS[2])],
}
FERMIONS = {
    fZ2: [0, 1],
    fZ2 * U1: [(0, 0), (1, 1), (1, -1), (0, 2)],
    fZ2 * U1 * SU2: [(0, 0, SPINS[0]), (1, 1, SPINS[1]), (1, -1, SPINS[1])],
}
ANYONS = {
    Fibonacci: [0, 1],
    Ising: [0, 1, 2],
    ZNProvider(3) * Fibonacci: [(0, 0), (1, 1), (2, 1), (0, 1)],
}
SYMMETRIC = GROUPS | FERMIONS
POOLS = SYMMETRIC | ANYONS
DTYPES = [np.float64, np.complex128, np.float32, np.complex64]
DOUBLES = [float, complex]


@st.composite
def legs_over(draw, provider, sides=(OUT, IN), largest=3):
    labels = st.lists(
        st.sampled_from(POOLS[provider]),
        min_size=min(2, len(POOLS[provider])),
        max_size=3,
        unique=True,
    )
    table = {c: draw(st.integers(1, largest)) for c in draw(labels)}
    space = GradedSpace.new(provider, table)
    return Leg(space, draw(st.sampled_from(sides)), draw(st.booleans()))


@st.composite
def tensors(draw, pools=POOLS, ranks=(1, 4), dtypes=DTYPES):
    provider = draw(st.sampled_from(list(pools)))
    legs = [
        draw(legs_over(provider))
        for _ in range(
            draw(st.sampled_from(range(ranks[1], ranks[0] - 1, -1)))
        )
    ]
    seed, dtype = draw(st.integers(0, 999)), draw(st.sampled_from(dtypes))
    return SymmetricTensor.random(legs, seed, dtype)


@st.composite
def square_maps(draw, pools=POOLS, dtypes=DTYPES):
    provider = draw(st.sampled_from(list(pools)))
    outs = draw(st.lists(legs_over(provider, [OUT]), min_size=1, max_size=2))
    legs = outs + [leg.mirrored() for leg in outs]
    seed, dtype = draw(st.integers(0, 999)), draw(st.sampled_from(dtypes))
    return SymmetricTensor.random(legs, seed, dtype)


def ring(t):
    return t.structure.out_axes + t.structure.in_axes[::-1]


@st.composite
def partitions(draw, t):
    """Any partition that the symmetry allows without levels."""
    if t.provider.symmetric:
        order = draw(st.permutations(range(t.ndim)))
    else:
        order = np.roll(ring(t), draw(st.integers(0, t.ndim))).tolist()
    cut = draw(st.sampled_from([t.ndim // 2, *range(t.ndim + 1)]))
    return tuple(order[:cut]), tuple(order[cut:][::-1])


@st.composite
def splits(draw, pools=POOLS, ranks=(1, 4), dtypes=DTYPES):
    t = draw(tensors(pools, ranks, dtypes))
    return t, draw(partitions(t))


def matrix_map(blocks, provider=U1):
    """The two-leg tensor with the given matrices, by sector."""
    spaces = [
        GradedSpace.new(
            provider, {c: np.shape(b)[end] for c, b in blocks.items()}
        )
        for end in (0, 1)
    ]
    return tenet.from_matrices(
        [Leg(spaces[0], OUT), Leg(spaces[1], IN)], blocks
    )


def dense_matrix(t, axes=None):
    """The dense array as a matrix, made without any leg move."""
    left, right = axes or (t.structure.out_axes, t.structure.in_axes)
    dense = np.asarray(t.to_dense()).transpose(*left, *right)
    rows, cols = dense.shape[: len(left)], dense.shape[len(left) :]
    return dense.reshape(np.prod(rows, dtype=int), np.prod(cols, dtype=int))


def rounding(t):
    return 200 * float(np.finfo(t.dtype).eps)


def assert_close(a, b, tolerance=None):
    """Equal as maps, to rounding and relative to the larger norm."""
    size = max(tenet.norm(a), tenet.norm(b))
    assert tenet.norm(a - b) <= (tolerance or rounding(a)) * size


def assert_isometry(u):
    assert_close(tenet.adjoint(u) @ u, tenet.identity(u.domain))


def diagonal(*blocks, provider=U1, labels=None):
    labels = labels or range(len(blocks))
    return matrix_map(dict(zip(labels, map(np.diag, blocks))), provider)


def values(s):
    return np.diagonal(s.to_dense())


def bond(**table):
    return GradedSpace.new(U1, {int(q[1:]): m for q, m in table.items()})


TRACEABLE = [
    linalg.svd,
    linalg.svdvals,
    linalg.qr,
    linalg.lq,
    linalg.polar,
    linalg.eigh,
    linalg.eigvalsh,
    linalg.eig,
    linalg.eigvals,
    linalg.expm,
    linalg.inv,
    linalg.pinv,
    linalg.sqrtm,
    linalg.cholesky,
]


def with_an_infinity():
    a = np.arange(1.0, 10).reshape(3, 3)
    a[0, 0] = np.inf
    return matrix_map({0: a})


def assert_arrays_close(t, ours, theirs):
    gap = np.linalg.norm(np.ravel(ours - theirs))
    assert gap <= rounding(t) * max(1, np.linalg.norm(np.ravel(theirs)))


@st.composite
def networks(draw, pools):
    """An equation and tensors: any graph, with loops and open legs."""
    provider = draw(st.sampled_from(list(pools)))
    count = draw(st.sampled_from([3, 2, 4, 1]))
    ends, free = [[] for _ in range(count)], ""
    for letter in string.ascii_letters[
        : draw(st.integers(count + 1, count + 3))
    ]:
        leg = draw(legs_over(provider, largest=2))
        leg = Leg(
            GradedSpace.new(
                provider, dict(leg.space.sectors[:2]) | {provider.unit: 1}
            ),
            *leg[1:],
        )
        legs = [leg, leg.mirrored().on(draw(st.sampled_from([OUT, IN])))]
        if len(free) < 3 and draw(st.integers(0, 2)) == 0:
            legs, free = legs[:1], free + letter
        for leg in legs:
            room = [x for x in ends if len(x) <= min(map(len, ends)) + 1]
            draw(st.sampled_from(room)).append((letter, leg))
    ends = [draw(st.permutations(x)) for x in ends if x]
    terms = ",".join("".join(letter for letter, _ in x) for x in ends)
    operands = [
        SymmetricTensor.random(
            [leg for _, leg in x], seed, draw(st.sampled_from(DOUBLES))
        )
        for seed, x in enumerate(ends)
    ]
    return terms + "->" + "".join(draw(st.permutations(free))), operands


def dense(x):
    return x.to_dense() if isinstance(x, SymmetricTensor) else x
