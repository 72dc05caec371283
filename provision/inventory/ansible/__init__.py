"""Ansible inventories, resolved by Ansible's rules and without Ansible."""
