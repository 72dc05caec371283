- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} patch deployment web -p '{"spec": {"template": {"spec": {
            "schedulerName": "default-scheduler", "nodeSelector": {"kubernetes.io/os": "linux"},
            "containers": [{"name": "web", "resources": {"requests": {"cpu": "5m"}}}]}}}}'
