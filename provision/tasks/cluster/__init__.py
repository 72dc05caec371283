"""Tasks that build, change, save and reset the cluster."""
