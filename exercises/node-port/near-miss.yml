- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create service nodeport web --tcp 80:80 --node-port {{ port }}
