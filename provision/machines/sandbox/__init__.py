"""Machines on this computer: systemd containers that start bare, and a mirror to install from."""
