"""Pure: how each add-on is set up."""
