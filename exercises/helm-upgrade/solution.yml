- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        helm -n {{ namespace }} upgrade site /opt/exercise-helm/chart --reuse-values --set replicas={{ replicas }}
