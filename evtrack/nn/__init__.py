"""The networks: the selective scan, Vision Mamba blocks, the head and checkpoint files."""
