# The pod network `bridge`, for a cluster that you have built by hand.
- version: 1

- name: Connect pods
  hosts: nodes
  tasks:
    - bridge_network: {name: bridge}
