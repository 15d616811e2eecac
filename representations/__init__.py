"""Events to windows, and windows to 3-channel frames."""
