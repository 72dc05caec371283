# `exercise solution` shows these commands, and `exercise test` runs them.
- hosts: "{{ control_plane }}"
  tasks:
    - shell: kubectl -n {{ namespace }} scale deployment web --replicas {{ replicas }}
