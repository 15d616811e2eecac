"""The networks, each with its options, its tracker and its training pass."""
