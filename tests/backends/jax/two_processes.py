"""Run twice, side by side, with a free port and the rank, 0 or 1."""

import sys

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor
from tenet.symmetry import U1

address, rank = f"127.0.0.1:{sys.argv[1]}", int(sys.argv[2])
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
tenet.enable_jax()

space, bond = GradedSpace.new(U1, {0: 30, 1: 4}), GradedSpace.new(U1, {0: 3})
legs = Leg(space, OUT), Leg(space, IN)
everyone = [
    SymmetricTensor.random(legs, seed, np.float32) for seed in range(4)
]


def kept_weight(t):
    return tenet.norm(tenet.linalg.svd(t, bond=bond)[1]) ** 2


# Each process contributes two tensors to one global batch.
sharding = NamedSharding(Mesh(jax.devices(), "batch"), PartitionSpec("batch"))
batch = jax.tree.map(
    lambda *mine: jax.make_array_from_process_local_data(
        sharding, np.stack(mine)
    ),
    *everyone[2 * rank : 2 * rank + 2],
)
total = jax.jit(lambda batch: jax.vmap(kept_weight)(batch).sum())(batch)

assert np.isclose(total.addressable_data(0), sum(map(kept_weight, everyone)))
print(f"process {rank} agrees with NumPy")
