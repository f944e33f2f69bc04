# Exported from notebooks/2_blocks/07_protocol.py
"""What the rest of tenet asks of an array library."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, cast

import numpy as np

from tenet.arguments import as_choice
from tenet.blocks.packing import Array, Packing
from tenet.blocks.plans import Plan
from tenet.cache import cached

Kernel: TypeAlias = Callable[..., tuple[Array, ...]]
Ranks: TypeAlias = tuple[int, ...]
Job: TypeAlias = tuple[str, Packing, Ranks | None]  # a method, its arguments

# What each factor spans: the rows (0), the columns (1) or the bond (2).
FACTORS = {"svd": ((0, 2), (2, 2), (2, 1)), "eigh": ((2, 2), (0, 2))}


@cached(most=64)
def results_of(job: Job, dtype: Any) -> list[tuple[Packing, Any]]:
    """The packing and type of each factor. The values come as rows."""
    name, packing, ranks = job
    sizes = *zip(*packing.shapes), ranks or tuple(map(min, packing.shapes))
    return [
        (Packing((1, k) for k in sizes[2]), np.finfo(dtype).dtype)
        if i == j
        else (Packing(zip(sizes[i], sizes[j])), dtype)
        for i, j in FACTORS[name]
    ]


class Backend(Protocol):
    """Dense kernels. `flat` is a buffer, and `a` is one matrix."""

    name: str
    xp: Any  # numpy or jax.numpy

    def is_traced(self, flat: Array) -> bool:
        """Whether the values are hidden by jit, grad or vmap."""

    def blockwise(
        self,
        kernel: Kernel,
        flats: tuple[Array, ...],
        packings: tuple[Packing, ...],
        *options: Any,
        results: tuple[Packing, ...] = (),
    ) -> Sequence[Array]:
        """Buffers of ``kernel(backend, *matrices, *options)``.

        Giving the packings of the `results` saves a copy. It is allowed only
        if they have the type of the first buffer.
        """

    def svd(
        self, flat: Array, packing: Packing, ranks: Ranks | None
    ) -> Sequence[Array]:
        """Buffers of u, s and vh, for the largest `ranks` values.

        `s` holds the values, or under a JAX trace whole matrices.
        """

    def basis_free_svd(
        self, flat: Array, packing: Packing, rtol: float | None
    ) -> Sequence[Array]:
        """The whole `svd`, with derivatives that suit only one product.

        That is the pseudo-inverse with this `rtol`, or the polar factors.
        """

    def eigh(
        self, flat: Array, packing: Packing, ranks: Ranks | None
    ) -> Sequence[Array]:
        """Buffers of w and v: all, or the `ranks` of largest magnitude."""

    def matmul(self, a: Array, b: Array, packings: Sequence[Packing]) -> Array:
        """Products; `packings` describe `a`, `b` and the result."""

    def power(
        self, flat: Array, packing: Packing, exponent: float | None
    ) -> Array:
        """Principal powers, or logarithms if `exponent` is None."""

    def frozen(self, flat: Array) -> Array:
        """The same values, with no derivative."""

    def beside(self, flat: Array, other: Array) -> Array:
        """A NumPy buffer as this backend's, on the device of `other`."""

    def adjoint(self, flat: Array, packing: Packing) -> Array: ...
    def diagonal(self, values: Array, packing: Packing) -> Array: ...
    def dot(self, a: Array, b: Array) -> Array: ...
    def eigvals(self, a: Array) -> Array: ...
    def expm(self, flat: Array, packing: Packing) -> Array: ...
    def move(self, flat: Array, plan: Plan) -> Array: ...
    def norm(self, flat: Array) -> Array: ...
    def qr(self, a: Array, complete: bool = False) -> tuple[Array, Array]: ...


class TracingBackend(Backend, Protocol):
    """What a backend needs besides, if it can hide its values."""

    def funm(
        self, flat: Array, hermitian: Array, packing: Packing, f: Any
    ) -> Array:
        """f of the spectrum of `flat` if diagonal, or else of `hermitian`."""


BACKENDS: dict[str, Backend] = {}


def get_backend(name: str) -> Backend:
    """The backend called "numpy" or "jax", imported on first use."""
    as_choice(name, "the backend", ("numpy", "jax"))
    if name not in BACKENDS:
        module = importlib.import_module(f"tenet.backends.{name}.backend")
        BACKENDS[name] = cast("Backend", module.BACKEND)
    return BACKENDS[name]


def backend_of(*flats: Array) -> Backend:
    """The backend for these buffers: JAX if any of them is JAX's."""
    name = "numpy"
    for flat in flats:
        if type(flat) is not np.ndarray:
            name = "jax"
        if flat.ndim != 1:
            raise ValueError("this is a batch of tensors; use it in jax.vmap")
    return BACKENDS.get(name) or get_backend(name)
