"""Scores on recordings with true boxes, and of speed."""
