- hosts: "{{ control_plane }}"
  tasks: []    # The cluster as it is, is the scene.
