- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} patch deployment web -p '{"spec": {"template": {"spec": {"nodeName": "{{ worker_node }}"}}}}'
