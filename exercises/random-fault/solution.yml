- hosts: "{{ control_plane }}"
  tasks:
    - repair_cluster: {code: "{{ fault.code }}"}
