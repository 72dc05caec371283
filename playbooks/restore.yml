# Return to a saved state. `provision restore` runs this, and then proves the result.
- version: 1

- import_playbook: reset.yml

- name: Restore
  hosts: nodes
  tasks:
    - unpack_save

- name: Update kubeconfigs
  hosts: control_planes
  tasks:
    - install_kubeconfigs
