- hosts: "{{ control_plane }}"
  tasks:
    - plant_fault: {code: "{{ fault.code }}", where: "{{ worker }}"}
