"""The SSH connection: the way to a host, the login, and becoming root."""
