"""MambaEVT: a Vision Mamba tracker with template libraries."""
