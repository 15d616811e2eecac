"""Numba kernels, and the replay of a network's passes through them."""
