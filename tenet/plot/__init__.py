"""Pictures of tensors, spectra and fusion trees. Needs matplotlib."""

from tenet.plot.matrices import blocks
from tenet.plot.spectra import spectrum
from tenet.plot.trees import tree

__all__ = ["blocks", "spectrum", "tree"]
