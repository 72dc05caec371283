- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        { helm -n {{ namespace }} get values site -o yaml; echo replicas: {{ replicas }}; } |
            helm -n {{ namespace }} upgrade site /opt/exercise-helm/chart --values -
