"""STTrack: a two-stream tracker with background suppression and temporal tokens."""
