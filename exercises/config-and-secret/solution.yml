- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create configmap settings --from-literal MODE={{ mode }}
        kubectl -n {{ namespace }} create secret generic login --from-literal token=practice-only
        kubectl -n {{ namespace }} set env deployment web --from configmap/settings
        kubectl -n {{ namespace }} patch deployment web --type json -p '[
            {"op": "add", "path": "/spec/template/spec/volumes", "value": [{"name": "login", "secret": {"secretName": "login"}}]},
            {"op": "add", "path": "/spec/template/spec/containers/0/volumeMounts",
             "value": [{"name": "login", "mountPath": "/etc/login"}]}]'
