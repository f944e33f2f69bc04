"""The array libraries, behind one protocol.

To add one, derive from `LoopBackend` and `register` an instance.
"""

from tenet.backends.protocol import Backend, Factorization
from tenet.backends.reference import LoopBackend
from tenet.backends.registry import register

__all__ = ["Backend", "Factorization", "LoopBackend", "register"]
