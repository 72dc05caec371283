- hosts: "{{ control_plane }}"
  tasks:
    - name: The cluster works
      check_cluster:
