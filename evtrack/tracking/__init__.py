"""The engine, and all that it needs to turn a tracker's candidates into rows. Nothing here needs torch."""
