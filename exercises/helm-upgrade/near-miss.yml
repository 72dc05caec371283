- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        helm -n {{ namespace }} upgrade site /opt/exercise-helm/chart --set replicas={{ replicas }}
