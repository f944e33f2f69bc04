"""Decompositions and matrix functions; public as ``tenet.linalg``."""

from tenet.ops.linalg.exponential import expm
from tenet.ops.linalg.functions import logm, matrix_power, sqrtm
from tenet.ops.linalg.general import eig, eigvals
from tenet.ops.linalg.hermitian import eigh
from tenet.ops.linalg.map_view import MapView
from tenet.ops.linalg.null import left_null, right_null
from tenet.ops.linalg.polar_form import polar
from tenet.ops.linalg.selection import BondSelection
from tenet.ops.linalg.singular import svd
from tenet.ops.linalg.solving import cholesky, inv, solve
from tenet.ops.linalg.spectra import cond, eigvalsh, lstsq, pinv, rank, svdvals
from tenet.ops.linalg.spectral_function import funm
from tenet.ops.linalg.triangular import lq, qr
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
