- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl label nodes --selector exercise/disk exercise/disk-
