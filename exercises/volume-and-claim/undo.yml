- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl delete pv exercise-pages --ignore-not-found --wait=false
