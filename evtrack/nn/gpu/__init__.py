"""Triton kernels and CUDA graphs. Nothing here is imported unless it is to be used."""
