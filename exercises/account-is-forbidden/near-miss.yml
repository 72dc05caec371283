- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create rolebinding all --clusterrole cluster-admin --serviceaccount {{ namespace }}:watcher
