"""The kernels for JAX arrays, and their derivatives."""
