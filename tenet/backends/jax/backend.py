# Exported from notebooks/7_jax/11_backend.py
"""The backend for JAX's arrays."""

from __future__ import annotations

import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from tenet.backends import registry
from tenet.backends.jax import expm as jax_exponential
from tenet.backends.jax import funm as jax_funm
from tenet.backends.jax import kernels
from tenet.backends.jax import powers as jax_powers
from tenet.backends.jax import qr as jax_qr
from tenet.backends.jax import spectral as jax_spectral
from tenet.backends.jax.drivers import Job, results_of
from tenet.backends.jax.factorize import factorize
from tenet.backends.jax.internals import (
    Arrays,
    Function,
    is_tracer,
    own_settings,
)
from tenet.backends.protocol import Backend, Factorization, Ranks
from tenet.backends.reference import BlockFactors
from tenet.blocks.packing import Array, DType, Matrix, Packing


def on_cpu(array: Array) -> bool:
    """Whether NumPy can read this array where it lies."""
    if is_tracer(array):
        return False
    if isinstance(array, np.ndarray):
        return True
    first, *others = array.devices()
    return not others and first.platform == "cpu"


def _compiled(function: Function, *arrays: int) -> Function:
    """`function` under jit; the arguments other than `arrays` are static."""
    static = [i for i in range(8) if i not in arrays]
    jitted = jax.jit(
        own_settings()(lambda *x: function(*x)), static_argnums=static
    )

    def run(*arguments: Any) -> Any:
        """Concrete arrays give concrete results, even inside a user's jit."""
        if any(
            map(is_tracer, jax.tree.leaves([arguments[i] for i in arrays]))
        ):
            return jitted(*arguments)
        with jax.ensure_compile_time_eval():
            return jitted(*arguments)

    return run


def _dispatched(name: str, function: Function, *arrays: int) -> Any:
    """A method: NumPy's of that name on the CPU, or else `function`."""
    compiled = _compiled(function, *arrays)

    def method(self: Backend, *arguments: Any) -> Any:
        """Choose by the arguments whose positions are in `arrays`."""
        given = jax.tree.leaves([arguments[i] for i in arrays])
        if not all(map(on_cpu, given)):
            return compiled(*arguments)
        on_host = list(arguments)
        for i in arrays:
            on_host[i] = jax.tree.map(np.asarray, arguments[i])
        found = getattr(registry.get_backend("numpy"), name)(*on_host)
        beside = max(given, key=lambda x: getattr(x, "committed", False))
        return jax.tree.map(lambda x: self.asarray(x, beside), found)

    return method


_FACTORS = {
    "svd": _compiled(jax_spectral.svd, 0),
    "eigh": _compiled(jax_spectral.eigh, 0),
}
_basis_free_svd = _compiled(jax_spectral.basis_free_svd, 0)
_factorize = _compiled(lambda flat, job: factorize(flat, job=job), 0)


class _Traced(Factorization):
    """A factorization whose values are hidden."""

    def __init__(self, method: str, flat: Array, packing: Packing) -> None:
        """Only remember the job."""
        self.method, self.flat, self.packing = method, flat, packing

    def values(self) -> list[Matrix]:
        """There are none to give."""
        raise TypeError("the values of a traced array cannot be read")

    def factors(self, ranks: Ranks | None) -> Arrays:
        """Factorize and cut, in one compiled function."""
        return list(_FACTORS[self.method](self.flat, self.packing, ranks))

    def basis_free_factors(self, rtol: float | None) -> Arrays:
        """The same factors, with the rule of `polar` or of `pinv`."""
        return list(_basis_free_svd(self.flat, self.packing, rtol))


class _OnDevice(Factorization):
    """A factorization whose vectors stay on an accelerator."""

    def __init__(self, method: str, flat: Array, packing: Packing) -> None:
        """Factorize, and put the factors in the protocol's order."""
        job, step = Job(method, packing), 1 if method == "svd" else -1
        self.packings = [x for x, _ in results_of(job, flat.dtype)][::step]
        self.buffers = _factorize(flat, job)[::step]
        self.buffers[1] = np.asarray(self.buffers[1])

    def values(self) -> list[Matrix]:
        """The one row of each block of the middle factor."""
        return [x[0] for x in self.packings[1].split(self.buffers[1])]

    def factors(self, ranks: Ranks | None) -> Arrays:
        """All the buffers, or the entries of the leading vectors."""
        if ranks is None:
            return list(self.buffers)
        places = [x.split(np.arange(x.size)) for x in self.packings]
        places[1] = self.values()
        host = registry.get_backend("numpy")
        found = BlockFactors(host, list(zip(*places))).factors(ranks)
        for i in range(0, len(found), 2):
            found[i] = BACKEND.take(self.buffers[i], found[i])
        return found


class JaxBackend(Backend):
    """Compiled kernels with exact derivatives. See `Backend`."""

    name, xp = "jax", jnp

    adjoint = _dispatched("adjoint", kernels.adjoint, 0)
    blockwise = _dispatched(
        "blockwise", lambda *x: kernels.blockwise(BACKEND, *x), 1
    )
    diagonal = _dispatched("diagonal", kernels.diagonal, 0)
    dot = _dispatched("dot", kernels.dot, 0, 1)
    expm = _dispatched("expm", jax_exponential.expm, 0)
    hermitian_part = _dispatched(
        "hermitian_part", lambda *x: Backend.hermitian_part(BACKEND, *x), 0
    )
    matmul = _dispatched("matmul", kernels.matmul, 0, 1)
    move = _dispatched("move", kernels.move, 0)
    norm = _dispatched("norm", kernels.norm, 0)
    power = _dispatched("power", jax_powers.power, 0)
    scale = _dispatched("scale", kernels.scale, 0, 2)
    split = _dispatched("split", lambda flat, packing: packing.split(flat), 0)
    take = _dispatched("take", operator.getitem, 0, 1)
    eigvals = staticmethod(jnp.linalg.eigvals)
    qr_of = staticmethod(jax_qr.qr)
    traced_funm = staticmethod(jax_funm.funm)

    def owns(self, array: object) -> bool:
        """Whether it is a JAX array or a tracer."""
        return isinstance(array, jax.Array)

    def asarray(self, array: Array, beside: Array = None) -> Array:
        """A concrete array, on the one device that `beside` is bound to."""
        if self.owns(array):
            return array
        is_concrete = self.owns(beside) and not is_tracer(beside)
        devices = beside.devices() if is_concrete and beside.committed else ()
        with jax.ensure_compile_time_eval():
            if len(devices) == 1:
                return jax.device_put(array, *devices)
            if np.size(array) < 50_000:  # then a copy is the quicker way
                return jnp.asarray(array)
            return jax.device_put(array)

    def astype(self, array: Array, dtype: DType) -> Array:
        """In that type, or in single precision if JAX has no doubles."""
        dtype = jax.dtypes.canonicalize_dtype(dtype)
        if is_tracer(array):
            return array.astype(dtype)
        with jax.ensure_compile_time_eval():
            return array.astype(dtype)

    def is_traced(self, array: Array) -> bool:
        """Also true of an array that spans processes."""
        return is_tracer(array) or not getattr(
            array, "is_fully_addressable", True
        )

    def may_be_infinite(self, flat: Array) -> bool:
        """On the CPU, NumPy looks."""
        if self.is_traced(flat) or not on_cpu(flat):
            return super().may_be_infinite(flat)
        return registry.get_backend("numpy").may_be_infinite(np.asarray(flat))

    def stop_gradient(self, array: Array) -> Array:
        """A concrete array has no gradient to stop."""
        return lax.stop_gradient(array) if is_tracer(array) else array

    def factorization(
        self, method: str, flat: Array, packing: Packing
    ) -> Factorization:
        """The "svd" or "eigh", of the kind that suits the array."""
        if self.is_traced(flat):
            return _Traced(method, flat, packing)
        if flat.size and not on_cpu(flat):
            return _OnDevice(method, flat, packing)
        host = registry.get_backend("numpy")
        by_numpy = host.svd if method == "svd" else host.eigh
        return by_numpy(np.asarray(flat), packing)

    def svd(self, flat: Array, packing: Packing) -> Factorization:
        """The SVD of each block."""
        return self.factorization("svd", flat, packing)

    def eigh(self, flat: Array, packing: Packing) -> Factorization:
        """The eigendecomposition of each block."""
        return self.factorization("eigh", flat, packing)


BACKEND: Backend = JaxBackend()


def register() -> None:
    """Put the backend in the registry."""
    registry.register(BACKEND)
