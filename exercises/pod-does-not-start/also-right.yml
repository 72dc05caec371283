- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create configmap other --from-literal PORT=8080
        kubectl -n {{ namespace }} set env deployment web --from configmap/other
