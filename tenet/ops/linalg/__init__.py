"""Decompositions and matrix functions; public as ``tenet.linalg``.

Each has a module of its own. To add one, follow ``eig.py``, and list it here.
"""

from tenet.ops.linalg.eig import eig, eigvals
from tenet.ops.linalg.eigh import eigh
from tenet.ops.linalg.expm import expm
from tenet.ops.linalg.funm import funm
from tenet.ops.linalg.inverse import cholesky, inv, solve
from tenet.ops.linalg.map_view import MapView
from tenet.ops.linalg.null_space import left_null, right_null
from tenet.ops.linalg.pinv import cond, eigvalsh, lstsq, pinv, rank, svdvals
from tenet.ops.linalg.polar import polar
from tenet.ops.linalg.powers import logm, matrix_power, sqrtm
from tenet.ops.linalg.qr import lq, qr
from tenet.ops.linalg.selection import BondSelection
from tenet.ops.linalg.svd import svd
from tenet.ops.linalg.truncation import (
    eigh_truncated,
    select_bond,
    svd_truncated,
    svd_with_selection,
)

__all__ = [
    "BondSelection",
    "MapView",
    "cholesky",
    "cond",
    "eig",
    "eigh",
    "eigh_truncated",
    "eigvals",
    "eigvalsh",
    "expm",
    "funm",
    "inv",
    "left_null",
    "logm",
    "lq",
    "lstsq",
    "matrix_power",
    "pinv",
    "polar",
    "qr",
    "rank",
    "right_null",
    "select_bond",
    "solve",
    "sqrtm",
    "svd",
    "svd_truncated",
    "svd_with_selection",
    "svdvals",
]
