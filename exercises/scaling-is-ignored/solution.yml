- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        sed -i 's|{{ fault.wrong }}|{{ fault.right }}|' /etc/kubernetes/manifests/kube-controller-manager.yaml
