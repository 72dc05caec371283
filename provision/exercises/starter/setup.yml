# Sets the scene. When it ends, every check has to be wrong.
- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} -- httpd -f -p 8080 -h /etc
        kubectl -n {{ namespace }} rollout status deployment/web --timeout 2m
