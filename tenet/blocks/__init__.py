"""Many matrices in one buffer: the data, without any kernel."""
