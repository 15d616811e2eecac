"""Ways to take a track away."""
