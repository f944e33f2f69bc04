# Exported from notebooks/2_blocks/07_protocol.py
"""Find the backend for an array, or by its name."""

from __future__ import annotations

import contextlib
import importlib
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

import numpy as np

from tenet.arguments import as_choice, as_dtype
from tenet.backends.protocol import Backend
from tenet.blocks.packing import Array, DType

# For each built-in backend, the modules whose `register` puts it in place.
ON_DEMAND = {
    "numpy": ["tenet.backends.numpy.backend"],
    "jax": ["tenet.backends.jax.backend"],
}
DOUBLE = np.dtype(float)
_registered: dict[str, Backend] = {}
_active: ContextVar[Mapping[str, Backend]] = ContextVar("backends")


def register(backend: Backend) -> None:
    """Let tensors hold the arrays that a backend owns."""
    if not isinstance(backend, Backend):
        raise TypeError(f"expected an instance of Backend, not {backend!r}")
    _registered[backend.name] = backend


def get_backend(name: str) -> Backend:
    """The backend of that name."""
    if name not in _registered:
        as_choice(name, "the backend", ON_DEMAND | _registered)
        for module in ON_DEMAND[name]:
            importlib.import_module(module).register()
    return _active.get(_registered)[name]


def enable_jax() -> None:
    """Let tensors pass through ``jax.jit``, ``vmap`` and ``grad``.

    ``t.to_backend("jax")`` does this too. No setting of JAX is changed.
    """
    get_backend("jax")


def enable_imported() -> None:
    """Put in place the backends whose libraries the program has imported."""
    for name in ON_DEMAND.keys() & sys.modules.keys():
        get_backend(name)


@contextlib.contextmanager
def using(backend: Backend) -> Iterator[None]:
    """Let a backend stand in for the one of its name, in this thread."""
    token = _active.set(ChainMap({backend.name: backend}, _registered))
    try:
        yield
    finally:
        _active.reset(token)


def owner_of(array: object) -> Backend | None:
    """The backend that owns an array, if there is one."""
    for backend in list(_active.get(_registered).values()):
        if backend.owns(array):
            return backend
    for name in ON_DEMAND:
        is_relative = type(array).__module__.startswith(name)
        if is_relative and get_backend(name).owns(array):
            return get_backend(name)
    return None


def backend_of(array: Array) -> Backend:
    """The backend that computes with an array."""
    if isinstance(array, np.ndarray):
        return _active.get(_registered)["numpy"]
    if (owner := owner_of(array)) is None:
        raise TypeError(
            f"no backend owns an array of type {type(array).__name__}; "
            "convert it, or see tenet.backends.register"
        )
    return owner


def common_backend(*arrays: Array) -> Backend:
    """The backend that computes with all of these arrays."""
    found = host = _active.get(_registered)["numpy"]
    for array in arrays:
        if isinstance(array, np.ndarray) or found.owns(array):
            continue
        other = backend_of(array)
        if found is not host:
            raise TypeError(
                f"cannot mix {found.name} with {other.name}; use to_backend"
            )
        found = other
    return found


def dtype_of(array: Array) -> DType:
    """An array's type as NumPy names it; float64 if LAPACK has none such."""
    if isinstance(array.dtype, np.dtype):
        return array.dtype
    for name in "float32", "complex64", "complex128":
        if array.dtype == getattr(backend_of(array).xp, name):
            return np.dtype(name)
    return DOUBLE


def as_array(values: object) -> Array:
    """An array of a LAPACK type, which may be `values` itself.

    Lists, and all else that no backend owns, are read by NumPy.
    """
    if isinstance(values, np.ndarray) or not (backend := owner_of(values)):
        if np.ma.is_masked(values):
            raise ValueError("some entries are masked; fill them in first")
        array = np.asarray(values)
        return np.asarray(array, as_dtype(array.dtype), order="C")
    dtype = dtype_of(values)
    return backend.astype(values, dtype if dtype.char in "fdFD" else DOUBLE)


def promoted(a: Array, b: Array) -> tuple[Backend, Array, Array]:
    """Two arrays on one backend, in one type, and that backend."""
    backend = common_backend(a, b)
    if type(a) is not type(b):
        a, b = backend.asarray(a, b), backend.asarray(b, a)
    if a.dtype != b.dtype:
        dtype = np.promote_types(dtype_of(a), dtype_of(b))
        a, b = backend.astype(a, dtype), backend.astype(b, dtype)
    return backend, a, b
