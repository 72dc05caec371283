# A restored cluster may need other ports than the one that it replaced.
- version: 1

- name: Open firewalls
  hosts: nodes
  quiet: true
  tasks: [open_firewall]
