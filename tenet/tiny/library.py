# Exported from notebooks/1_matrices/03_tiny.py
"""Load the C kernels, hand them arrays, and raise their errors."""

import ctypes
import math
import struct
import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tenet.cache import cached

Floats = NDArray[np.float32]


def _why_no_library() -> str:
    """The reason that the C library is missing, and the remedy."""
    here = Path(str(sys.modules["tenet"].__file__)).parents[1]
    for folder in map(Path, sys.path):
        built = any(folder.glob("tenet/tiny/c/kernels.*"))
        if built and folder.resolve() != here.resolve():
            return (
                f"Python imported tenet from the sources in {here}, which "
                f"hide the installed copy in {folder}. Start Python in "
                "another folder, or install with `pip install -e .`"
            )
    if (here / "pyproject.toml").exists():
        return (
            f"it has not been built for this Python in {here}. Run "
            "`pip install -e .` there, with a C compiler installed."
        )
    return (
        "no working C compiler was found when tenet was installed. Install "
        "one and reinstall tenet, or use tenet.dense.mgs and tenet.dense.hqr."
    )


@cached()
def library() -> ctypes.CDLL:
    """The shared library that was built when tenet was installed."""
    spec = find_spec("tenet.tiny.c.kernels")
    if spec is None or spec.origin is None:
        raise RuntimeError(
            f"tenet.tiny needs its C library, but {_why_no_library()}"
        )
    return ctypes.CDLL(spec.origin)


class _Batch(NamedTuple):
    """What the C loops need to know about a stack of matrices."""

    header: bytes  # the struct `batch` of batch.c
    workspace: Callable[[], object]  # allocates the bytes


@cached(most=256)
def batch_of(shape: tuple[int, ...], option: int, kernel: str) -> _Batch:
    """Check a shape, and ask a kernel how much workspace it needs."""
    m, n = shape[-2:]
    if m < n:
        raise ValueError(
            f"the matrix is {m} x {n}, but tenet.tiny needs at least as many "
            "rows as columns"
        )
    if m * max(n, option) >= 2**31:  # ctypes would wrap m or n silently
        raise ValueError(
            f"a {m} x {max(n, option)} matrix is too large: tenet.tiny "
            "indexes with 32 bits"
        )
    workspace_size = library()[f"tiny_{kernel}_f32_workspace_size"]
    workspace_size.restype = ctypes.c_size_t
    sizes = (m, n, option) if kernel == "lstsq" else (m, n)
    size = workspace_size(*sizes)
    count = math.prod(shape[:-2]) if n else 0
    header = struct.pack("NNiii0N", count, size, m, n, option)
    return _Batch(header, ctypes.c_char * size)


# The cheapest way to give ctypes the address of a writable array.
pointer: Callable[..., object] = (ctypes.c_char * 0).from_buffer


def check(status: int) -> None:
    """Turn a C error code into an exception."""
    if status == 0x70101:
        raise np.linalg.LinAlgError(
            "the columns of a are linearly dependent, to float32's precision"
        )
    if status:
        causes = {
            0x70001: "the problem is too large to index with 32 bits",
            0x70002: "the input contains NaN or infinity",
            0x70102: "a column's norm or the solution overflows float32",
        }
        raise ValueError(causes.get(status, f"C error {status:#x}"))
