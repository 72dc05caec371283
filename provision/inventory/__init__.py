"""Files in, an Inventory out. Nothing here connects to anything."""
