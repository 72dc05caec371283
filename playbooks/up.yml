# From bare machines to a running cluster. `provision up` runs this, and then proves the result.
- version: 1

- import_playbook: prepare.yml

- name: Start control plane
  hosts: first_control_plane
  tasks:
    - kubeadm_init
    - install_kubeconfigs
    - untaint
    - apply_system_settings

- name: Join workers
  hosts: workers
  tasks:
    - kubeadm_join

- name: Connect pods
  hosts: nodes
  tasks:
    - bridge_network

- name: Apply manifests
  hosts: first_control_plane
  tasks:
    - apply_manifests
