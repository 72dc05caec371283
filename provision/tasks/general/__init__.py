"""Tasks for users' playbooks. The manual lists them all, from their docstrings."""
