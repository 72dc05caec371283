"""Choose node addresses and ranges. Pure."""
