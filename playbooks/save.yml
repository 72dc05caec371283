# Keep the cluster's state on its nodes. `provision save`, and the start of every reset.
- version: 1

- name: Copy etcd's members
  hosts: first_control_plane
  quiet: true
  tasks: [copy_etcd_members]

- name: Save the cluster
  hosts: nodes
  quiet: true
  tasks:
    - copy_state
    - keep_copy
