"""`make demo`: truncate an SU(2) tensor, then check against TensorKit."""

import sys

import tenet
from book.validation.records import read
from book.validation.report import report
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import SU2, SU2Sector

bond = GradedSpace.new(
    SU2, {SU2Sector(0): 6, SU2Sector(2): 8, SU2Sector(4): 3}
)
spin = GradedSpace.new(SU2, {SU2Sector(1): 1})
legs = Leg(bond, OUT), Leg(spin, OUT), Leg(spin, OUT), Leg(bond, IN)
t = SymmetricTensor.random(legs, seed=0)
t = t / tenet.norm(t)
print(f"Two sites of a spin chain, with dense shape {t.shape}:\n{t}\n")

axes = (0, 1), (3, 2)
selection = tenet.linalg.select_bond(t, axes, max_bond=60)
u, s, vh = tenet.linalg.svd(t, axes, bond=selection.bond)
error = tenet.norm(tenet.repartition(t, *axes) - u @ s @ vh)
print(f"Split as {axes} and truncated to max_bond=60:")
print(f"  bond              {selection.bond}")
print(f"  dense dimension   {selection.dense_dim:g}")
print(f"  discarded weight  {selection.discarded_weight:.10f}")
print(f"  |t - U S Vh|^2    {error**2:.10f}\n")

print("Recomputing the recorded outputs of TensorKit.jl:")
sys.exit(0 if report(read()) else 1)
