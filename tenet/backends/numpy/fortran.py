# Exported from notebooks/6_numpy/02_lapack.py
"""Find a routine of LAPACK, and call it without holding Python's lock."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.backends.numpy.blas import NUMPY_MODULE, symbols_of
from tenet.blocks.packing import Matrix
from tenet.cache import cached

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
COMPLEX_NAMES = {"sy": "he", "or": "un"}
LARGEST_INDEX = 2**31 - 1

IntegerType: TypeAlias = type[ctypes.c_int32 | ctypes.c_int64]


def _full_name(name: str, char: str) -> str:
    """``syev`` is ``dsyev`` for real doubles, ``zheev`` for complex."""
    if char.isupper():
        name = COMPLEX_NAMES.get(name[:2], name[:2]) + name[2:]
    return PREFIXES[char] + name


@cached()
def wrapped(name: str, char: str) -> Callable[..., Any]:
    """SciPy's wrapper of a routine: quick to call, but holds the lock."""
    wrapper: Callable[..., Any] = getattr(
        scipy.linalg.lapack, _full_name(name, char)
    )
    return wrapper


def _from_scipy(name: str) -> Callable[..., None]:
    """A routine that SciPy publishes."""
    capsule = cython_lapack.__pyx_capi__[name]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_address = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_address(capsule, get_name(capsule)))


def _scipy_integer() -> IntegerType:
    """The type of the integers in SciPy's LAPACK."""
    major, minor, patch = ((ctypes.c_int32 * 2)(-1, -1) for _ in range(3))
    _from_scipy("ilaver")(major, minor, patch)
    return ctypes.c_int32 if major[1] == -1 else ctypes.c_int64


@cached()
def routine(name: str, char: str) -> tuple[Callable[..., None], IntegerType]:
    """A routine and the type of its integers: NumPy's copy, else SciPy's."""
    name = _full_name(name, char)
    # The wheels' OpenBLAS marks its names so; the 64 is its integers' width.
    function = getattr(symbols_of(NUMPY_MODULE), f"scipy_{name}_64_", None)
    if function is None:
        return _from_scipy(name), _scipy_integer()
    function.restype = None
    return function, ctypes.c_int64


INTEGERS = "q"  # a workspace of these is large enough for either width


def checked_size(size: int) -> int:
    """The same size, if LAPACK can count that far."""
    if size > LARGEST_INDEX:
        raise ValueError(
            f"a block needs {size:,} entries of workspace, more than "
            "LAPACK's 32-bit integers can count"
        )
    return size


@cached(most=4096)
def integer(value: int, c_type: IntegerType) -> object:
    """A reference to an integer that LAPACK will only read."""
    return ctypes.byref(c_type(checked_size(value)))


_address_of: Callable[..., object] = (ctypes.c_char * 0).from_buffer


def call(name: str, char: str, **arguments: bytes | int | Matrix) -> int:
    """Run a routine, and return its `info`.

    The arguments come in LAPACK's order, and matrices lie column by column.
    """
    function, c_type = routine(name, char)
    references: list[object] = []
    for x in arguments.values():
        if isinstance(x, int):
            references.append(integer(x, c_type))
        else:
            references.append(x if isinstance(x, bytes) else _address_of(x.T))
    info = c_type()
    function(*references, ctypes.byref(info))
    if info.value < 0:
        refused = list(arguments)[-info.value - 1]
        raise RuntimeError(f"LAPACK's {name} refused its argument {refused}")
    return info.value


def scratch(
    name: str, char: str, needed: int, extra: int = 0
) -> dict[str, Any]:
    """A workspace and its length, with as much of `extra` as LAPACK counts."""
    size = min(checked_size(needed) + extra, LARGEST_INDEX)
    return {name: np.empty(size, char), "l" + name: size}
