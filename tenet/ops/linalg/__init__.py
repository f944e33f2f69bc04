"""Decompositions and matrix functions; public as ``tenet.linalg``."""

from tenet.ops.linalg.exponential import expm
from tenet.ops.linalg.general import eig, eigvals
from tenet.ops.linalg.hermitian import eigh
from tenet.ops.linalg.map_view import MapView
from tenet.ops.linalg.null import left_null, right_null
from tenet.ops.linalg.polar_form import polar
from tenet.ops.linalg.selection import BondSelection
from tenet.ops.linalg.singular import svd
from tenet.ops.linalg.triangular import lq, qr
from tenet.ops.linalg.truncation import (
    eigh_truncated,
    select_bond,
    svd_truncated,
)

__all__ = [
    "BondSelection",
    "MapView",
    "eig",
    "eigh",
    "eigh_truncated",
    "eigvals",
    "expm",
    "left_null",
    "lq",
    "polar",
    "qr",
    "right_null",
    "select_bond",
    "svd",
    "svd_truncated",
]
