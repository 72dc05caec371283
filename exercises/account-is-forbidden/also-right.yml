- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create rolebinding viewer --clusterrole view --serviceaccount {{ namespace }}:watcher
