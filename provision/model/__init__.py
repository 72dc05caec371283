"""Frozen, typed values and the errors. Nothing here touches a host."""
