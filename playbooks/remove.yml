# Before a leaving host is reset. Only `provision remove` names one.
- version: 1

- name: Make room for its pods
  hosts: control_planes
  quiet: true
  tasks: [untaint]

- name: Drain
  hosts: first_control_plane
  quiet: true
  tasks: [drain_departing]

- import_playbook: balancer.yml

- name: Leave etcd
  hosts: first_control_plane
  quiet: true
  tasks: [remove_etcd_members]
