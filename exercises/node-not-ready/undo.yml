- hosts: "{{ worker }}"
  tasks:
    - shell: |
        systemctl restart kubelet
