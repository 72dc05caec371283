- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl delete csr exercise-user --ignore-not-found
