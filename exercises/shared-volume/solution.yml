- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} patch deployment app -p '{"spec": {"template": {"spec": {
            "volumes": [{"name": "logs", "emptyDir": {}}],
            "containers": [
                {"name": "app", "volumeMounts": [{"name": "logs", "mountPath": "/logs"}]},
                {"name": "reader", "image": "{{ image }}", "command": ["tail", "-F", "/logs/{{ file }}"],
                 "volumeMounts": [{"name": "logs", "mountPath": "/logs"}]}]}}}}'
