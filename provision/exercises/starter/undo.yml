# Takes back what lies outside the namespace, whether the exercise was solved or not. This one leaves nothing there.
- hosts: "{{ control_plane }}"
  tasks: []
