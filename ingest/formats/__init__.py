"""A module for each recording format."""
