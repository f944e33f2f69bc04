# Exported from notebooks/2_blocks/04_lapack.py
"""LAPACK's routines, called without holding Python's lock."""

from __future__ import annotations

import ctypes
import functools
from typing import Any

import numpy as np
import scipy.linalg
from scipy.linalg import cython_lapack

from tenet.dense.packing import Matrix

PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
COMPLEX_NAMES = {"sy": "he", "or": "un"}
LARGEST_INDEX = 2**31 - 1


def full_name(name: str, char: str) -> str:
    """``syev`` is ``dsyev`` for real doubles, ``zheev`` for complex."""
    if char.isupper():
        name = COMPLEX_NAMES.get(name[:2], name[:2]) + name[2:]
    return PREFIXES[char] + name


@functools.cache
def wrapped(name: str, char: str) -> Any:
    """SciPy's wrapper of a routine: quick to call, but holds the lock."""
    return getattr(scipy.linalg.lapack, full_name(name, char))


@functools.cache
def pointer(name: str, char: str) -> Any:
    capsule = cython_lapack.__pyx_capi__[full_name(name, char)]
    get_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
        ("PyCapsule_GetName", ctypes.pythonapi)
    )
    get_address = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    return ctypes.CFUNCTYPE(None)(get_address(capsule, get_name(capsule)))


def checked_size(size: int) -> int:
    if size > LARGEST_INDEX:
        raise ValueError(
            f"a block needs {size:,} entries of workspace, more than "
            "LAPACK's 32-bit integers can count"
        )
    return size


@functools.lru_cache(maxsize=4096)
def integer(value: int) -> Any:
    return ctypes.byref(ctypes.c_int(checked_size(value)))


address_of = (ctypes.c_char * 0).from_buffer


def call(name: str, char: str, *arguments: Any) -> int:
    """Run a routine on bytes, ints and C-ordered arrays; return `info`."""
    info = ctypes.c_int()
    references = [
        integer(x)
        if type(x) is int
        else x
        if type(x) is bytes
        else address_of(x)
        for x in arguments
    ]
    pointer(name, char)(*references, ctypes.byref(info))
    if info.value < 0:
        raise RuntimeError(f"LAPACK's {name} refused argument {-info.value}")
    return info.value


def scratch(size: int, char: str) -> tuple[Matrix, int]:
    """A workspace and its length, as LAPACK wants them side by side."""
    return np.empty(checked_size(size), char), size
