- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        install -d /opt/exercise-backup
        kubectl -n {{ namespace }} create configmap ledger
