- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubeadm init phase control-plane scheduler --kubernetes-version {{ kubernetes }}
