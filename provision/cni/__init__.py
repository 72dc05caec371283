"""Pod networks: how each is set up, and what each leaves on a node. Nothing here touches a host."""
