"""Load a playbook, and run its tasks across hosts."""
