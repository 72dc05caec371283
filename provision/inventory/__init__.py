"""Files in, an Inventory out. Nothing here connects to a host."""
