"""Many sectors and many legs cost memory in proportion to the data."""

import tracemalloc

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, einsum, linalg
from tenet.symmetry import SU2, U1, SU2Sector, fZ2
from tests.examples import assert_close, dense_matrix

SITE = GradedSpace.new(U1, {0: 1, 1: 2})
SPINS = GradedSpace.new(SU2, {SU2Sector(j): 1 for j in range(3)})


def with_peak(call):
    """The result of a call, and the most bytes that it had allocated."""
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def long_bond(count):
    """A U(1) space with so many sectors."""
    return GradedSpace.new(U1, {q: 1 + q % 2 for q in range(count)})


def two_sites(bond, site):
    """A square map on a bond and a site."""
    legs = [Leg(v, side) for side in (OUT, IN) for v in (bond, site)]
    return SymmetricTensor.random(legs, 0)


def blocks_by_charges(t):
    """The blocks of a U(1) tensor without dual legs, by their charges."""
    return {
        tuple(c.charge for c in f.uncoupled + g.uncoupled): block
        for (f, g), block in tenet.to_blocks(t).items()
    }


def test_a_partial_trace_over_thousands_of_sectors():
    t = two_sites(long_bond(3000), SITE)
    found, peak = with_peak(lambda: tenet.trace(t, (0, 2)))
    assert peak < 4000 * 3000  # a byte for each pair of sectors is 9 MB
    blocks = blocks_by_charges(t)
    for s, ours in enumerate(tenet.to_matrices(found).values()):
        terms = [np.einsum("asat", blocks[q, s, q, s]) for q in range(3000)]
        assert np.allclose(ours, sum(terms))


def test_a_density_matrix_over_thousands_of_sectors(run):
    bond = long_bond(3000)
    legs = Leg(bond, OUT), Leg(SITE, OUT), Leg(bond, IN)
    a, expected = SymmetricTensor.random(legs, 0), [0, 0]
    for (_, s, _), block in blocks_by_charges(a).items():
        expected[s] += np.einsum("asb,atb", block, block)

    def density(a):
        """The state of the site."""
        return einsum("asb,atb->st", a, tenet.adjoint(a))

    found = run(density, a)
    assert all(map(np.allclose, tenet.to_matrices(found).values(), expected))


@pytest.mark.parametrize(
    "axes",
    [
        ((0, 2), (1, 3)),
        ((1, 3), (2, 0)),
        ((1,), (0, 2, 3)),
        ((0, 1, 2), (3,)),
        ((3, 1, 0, 2), ()),
    ],
)
def test_any_cut_of_thousands_of_sectors(axes):
    t = two_sites(long_bond(2100), SITE)  # more pairs than MAX_TREES
    u, s, vh = linalg.svd(t, axes)
    back = np.argsort(axes[0] + axes[1])
    assert_close(tenet.repartition(u @ s @ vh, back[:2], back[2:]), t)


LOPSIDED = {
    "U1": (long_bond(24), SITE),
    "SU2": (
        GradedSpace.new(SU2, {SU2Sector(j): 1 for j in range(20)}),
        GradedSpace.new(SU2, {SU2Sector(1): 1}),
    ),
}


@pytest.mark.parametrize("name", LOPSIDED)
def test_lopsided_maps_match_their_dense_arrays(name, tmp_path):
    t, axes = two_sites(*LOPSIDED[name]), ((0, 2), (1, 3))
    moved, matrix = tenet.repartition(t, *axes), dense_matrix(t, axes)
    rows = moved.structure.rows
    assert len(rows.labels.sectors) < len(rows.space.sectors)
    assert np.allclose(dense_matrix(moved), matrix)
    assert rows.space.dim == rows.dim == len(matrix)
    assert tenet.fuse(moved, (0, 1)).shape[0] == len(matrix)
    null = linalg.left_null(moved)
    assert null.shape[-1] == len(matrix) - np.linalg.matrix_rank(matrix)
    # The product has sectors that neither factor has laid out.
    square = moved @ tenet.dagger(moved)
    assert_close(square @ moved, moved @ (tenet.dagger(moved) @ moved))
    assert np.isclose(tenet.norm(square), np.linalg.norm(matrix.T @ matrix))
    tenet.save(moved, tmp_path / "t.npz")
    assert tenet.load(tmp_path / "t.npz") == moved


def test_lopsided_fermions_keep_their_signs():
    bond = GradedSpace.new(fZ2 * U1, {(q % 2, q): 1 for q in range(30)})
    t = two_sites(bond, GradedSpace.new(fZ2 * U1, {(0, 0): 1, (1, 1): 1}))
    expected = np.einsum("asat", t.to_dense())
    assert np.allclose(tenet.trace(t, (0, 2)).to_dense(), expected)


def test_the_double_layer_of_a_peps_tensor():
    spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
    legs = [Leg(spin, OUT), *[Leg(SPINS, OUT)] * 2, *[Leg(SPINS, IN)] * 2]
    a = SymmetricTensor.random(legs, 0)
    (double, first), (_, second) = (
        with_peak(lambda: tenet.tensordot(a, tenet.adjoint(a), 0))
        for _ in range(2)
    )
    # A block is one number here, and ten legs need some bookkeeping.
    assert first < 120 * double.data.nbytes
    assert second < 6 * double.data.nbytes  # so no plan was made again
    x = SymmetricTensor.random(tenet.adjoint(a).legs, 1)
    found = tenet.tensordot(double, x, (range(5), range(5)))
    dense = a.to_dense()
    assert np.allclose(found.to_dense(), np.vdot(dense, x.to_dense()) * dense)
