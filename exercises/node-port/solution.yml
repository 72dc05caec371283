- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create service nodeport web --tcp 80:8080 --node-port {{ port }}
