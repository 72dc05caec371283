"""Observe: one script a host and one query of the cluster make a Snapshot."""
