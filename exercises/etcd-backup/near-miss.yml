- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        umask 077; kubectl get namespaces,configmaps -A -o yaml > /opt/exercise-backup/{{ file }}
