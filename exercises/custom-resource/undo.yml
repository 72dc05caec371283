- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl delete crd backupplans.exercise.example.com --ignore-not-found
