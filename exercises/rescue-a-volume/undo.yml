- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl delete pv exercise-notes --ignore-not-found --wait=false
