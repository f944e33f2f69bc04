"""The file format behind `tenet.save` and `tenet.load`."""
