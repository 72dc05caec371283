"""Pod networks. Pure: how each is set up, and what each leaves on a node."""
