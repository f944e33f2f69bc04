"""What an unattended JAX run may meet: `python -m` this, with a scenario."""

import os
import sys
import threading

import numpy as np

import tenet
from tenet import IN, OUT, GradedSpace, Leg, SymmetricTensor, linalg
from tenet.backends.numpy import threads as pool
from tenet.symmetry import U1
from tests.backends.numpy.long_runs import LARGE, limited_to


def compiled_batches():
    """JAX's LAPACK hangs if all its threads start a batch at once."""
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    import jax  # only now, so that it sees two cores

    from tenet.backends.jax import factorize as jax_factorize

    jax_factorize.WORTH_A_CALLBACK = float("inf")

    def square(*sizes):
        v = GradedSpace.new(U1, dict(enumerate(sizes)))
        t = SymmetricTensor.random([Leg(v, OUT), Leg(v, IN)], 0)
        return t.to_backend("jax")

    t = square(200, 200, 199, 199, 198, 198)
    batch = jax.tree.map(lambda x: np.stack([x] * 32), square(60, 59, 58))
    slope = jax.grad(lambda t: tenet.inner(t, linalg.qr(t)[0]))
    for f, x in (linalg.svd, t), (jax.vmap(slope), batch):
        program = jax.jit(f)
        with limited_to(1):
            for _ in range(40):
                jax.block_until_ready(program(x))


def subnormals():
    """A compiled program must not leave our threads flushing them to zero."""
    import jax

    t = SymmetricTensor.random([Leg(LARGE, OUT), Leg(LARGE, IN)], 0)
    jax.jit(linalg.svd)(t.to_backend("jax"))
    both = threading.Barrier(2, timeout=60)

    def doubled():
        both.wait()
        return bool(2 * np.float64(1e-310))

    assert pool.share(doubled, [()] * 2, [1] * 2, 2) == [True, True]


if __name__ == "__main__":
    globals()[sys.argv[1]](*map(int, sys.argv[2:]))
    print(f"{sys.argv[1]}: passed")
