- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} delete role,rolebinding watcher
        kubectl -n {{ namespace }} create role watcher --verb get,list --resource pods
        kubectl -n {{ namespace }} create rolebinding watcher --role watcher --serviceaccount {{ namespace }}:watcher
