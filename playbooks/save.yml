# Keep the cluster's state on its nodes. `provision save`, and the start of every reset.
- version: 1

- name: Save the cluster
  hosts: nodes
  quiet: true
  tasks:
    - copy_state
    - keep_copy
