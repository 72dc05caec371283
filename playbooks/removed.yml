# After a leaving host is reset, so that its kubelet cannot register it again.
- version: 1

- name: Delete the Node
  hosts: first_control_plane
  quiet: true
  tasks: [delete_nodes]

- name: Tell the other nodes
  hosts: nodes
  quiet: true
  tasks:
    - name_nodes
    - open_firewall
    - bridge_network
