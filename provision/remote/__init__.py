"""Reaching hosts: SSH, and kubectl over it."""
