"""QR and least squares in float32, by C kernels that also suit firmware."""

from tenet.tiny.least_squares import lstsq
from tenet.tiny.qr import hqr, mgs, orthogonality

__all__ = ["hqr", "lstsq", "mgs", "orthogonality"]
