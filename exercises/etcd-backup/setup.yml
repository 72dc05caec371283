- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d -m 777 /opt/exercise-backup
        kubectl -n {{ namespace }} create configmap ledger
