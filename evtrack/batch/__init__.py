"""Many recordings with one request: worker processes or a cluster, resuming, and the summary table."""
