- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} delete service web
        kubectl -n {{ namespace }} expose deployment web --port 80 --target-port 8080
