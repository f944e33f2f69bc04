"""Plain matrices: nothing here knows of symmetry."""

from tenet.dense.gram_schmidt import mgs
from tenet.dense.householder import hqr

__all__ = ["hqr", "mgs"]
