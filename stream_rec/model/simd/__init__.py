"""Compiling kernels with Numba, and vector arithmetic for them."""
