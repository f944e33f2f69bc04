"""The tuned kernels for NumPy arrays: LAPACK, with one block per core."""
