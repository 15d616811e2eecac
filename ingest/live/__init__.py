"""Cameras and network streams: a capture process, the recent past that it fills, and the recorder."""
