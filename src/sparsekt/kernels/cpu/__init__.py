"""The operations as vectorised, threaded Numba kernels."""
