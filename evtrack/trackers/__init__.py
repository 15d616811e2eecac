"""Trackers: crops, template memory and the loop round each network."""
