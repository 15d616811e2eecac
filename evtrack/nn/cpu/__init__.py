"""Numba kernels, and the fused layers made of them."""
