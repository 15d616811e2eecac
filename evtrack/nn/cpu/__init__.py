"""Numba kernels, and the frozen layers made of them."""
