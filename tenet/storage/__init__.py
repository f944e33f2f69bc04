"""The file format behind `tenet.save` and `tenet.load`."""

from tenet.storage import legs as legs
