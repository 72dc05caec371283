"""Pure: an examination in, root causes out."""
