"""Tasks that make a machine fit to be a node: its settings, packages, runtime, firewall and images."""
