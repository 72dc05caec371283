- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} expose deployment inventory --name stock --port {{ port }} --target-port 8080
