import zlib
from dataclasses import dataclass

import numpy as np
import pytest

import tenet
from tenet import IN, OUT, CapabilityError, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import (
    SU2,
    U1,
    Fibonacci,
    Ising,
    SU2Sector,
    Symmetry,
    ZNProvider,
    check_axioms,
    twist_of,
)
from tenet.symmetry.protocol import f_matrix
from tests.examples import ANYONS, POOLS, assert_close


@pytest.mark.parametrize("provider", POOLS, ids=repr)
def test_axioms(provider):
    found = check_axioms(provider, POOLS[provider], tolerance=1e-13)
    assert {"pentagon", "hexagon", "unitarity"} <= found.keys()
    assert ("dense_form" in found) == (provider not in ANYONS)


def test_a_product_of_two_non_abelian_factors():
    half = SU2Sector(1)
    assert "hexagon" in check_axioms(SU2 * Ising, [(half, 1), (half, 2)])


def test_large_spins_stay_accurate():
    f = f_matrix(SU2, *[SU2Sector(100)] * 4).matrix
    assert np.abs(f @ f.T - np.eye(101)).max() < 1e-14
    # With a singlet on one side, F is known in closed form.
    j = np.arange(101)
    assert np.allclose(f[0], (-1.0) ** j * np.sqrt(2 * j + 1) / 101, 1e-14, 0)


@dataclass(frozen=True)
class Regauged(Symmetry):
    """Another symmetry, with an arbitrary phase on every vertex."""

    base: Symmetry
    braided: bool = True

    def __getattribute__(self, name):
        if name in ("unit", "coerce", "dual", "fuse", "qdim"):
            return getattr(self.base, name)
        return super().__getattribute__(name)

    def phase(self, a, b, c):
        if self.unit in (a, b):
            return 1
        return np.exp(1j * (zlib.crc32(repr((a, b, c)).encode()) % 1000))

    def f_symbol(self, a, b, c, d, e, f):
        u = self.phase
        ratio = u(a, b, e) * u(e, c, d) / (u(b, c, f) * u(a, f, d))
        return ratio * self.base.f_symbol(a, b, c, d, e, f)

    def r_symbol(self, a, b, c):
        if not self.braided:
            return super().r_symbol(a, b, c)
        ratio = self.phase(a, b, c) / self.phase(b, a, c)
        return ratio * self.base.r_symbol(a, b, c)


BASE = ZNProvider(3) * Fibonacci


def test_leg_moves_do_not_depend_on_a_convenient_gauge():
    provider = Regauged(BASE)
    check_axioms(provider, POOLS[BASE][:3])
    one, many = (
        dict.fromkeys(POOLS[BASE][part], 1) for part in (slice(1, 2), slice(4))
    )
    one, many = GradedSpace.new(provider, one), GradedSpace.new(provider, many)
    legs = [
        Leg(one, OUT),
        Leg(many, OUT, True),
        Leg(many, IN),
        Leg(many, IN, True),
    ]
    t = SymmetricTensor.random(legs, 0, complex)
    axes = (1, 3), (0, 2)
    twist = twist_of(provider, one.sectors[0][0])
    assert_close(
        tenet.repartition(t, *axes), twist * tenet.braid(t, axes, range(4))
    )
    # Bending commutes with the adjoint only if the phases of duals are right.
    mirrored = tenet.repartition(tenet.adjoint(t), (2,), (0, 1, 3))
    assert_close(tenet.dagger(tenet.repartition(t, (0, 1, 3), (2,))), mirrored)


def test_planar_moves_need_no_braiding():
    space = GradedSpace.new(
        Regauged(BASE, False), dict.fromkeys(POOLS[BASE], 1)
    )
    t = SymmetricTensor.random(
        [Leg(space, OUT), Leg(space, OUT), Leg(space, IN)], 0, complex
    )
    turned = t
    for _ in range(3):
        turned = tenet.repartition(turned, (1, 2), (0,))
    assert_close(turned, t)
    with pytest.raises(CapabilityError, match="r_symbol"):
        tenet.braid(t, (1, 0, 2), range(3))
    with pytest.raises(CapabilityError, match="clebsch_gordan"):
        t.to_dense()


def test_products_flatten_and_take_tuples():
    assert tenet.symmetry.ProductProvider([U1, SU2, U1]) == U1 * (SU2 * U1)
    assert GradedSpace.new(U1 * U1, {(0, 1): 2}).degeneracy((0, 1)) == 2
