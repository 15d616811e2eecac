"""The operator's work: boxes, tracks, undo, playback and saving. Nothing here knows of Qt."""
