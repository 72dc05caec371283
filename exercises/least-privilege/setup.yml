- hosts: "{{ control_plane }}"
  tasks: []    # The empty namespace is the whole scene.
