- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} expose deployment web --port 8080 --type NodePort
        kubectl -n {{ namespace }} patch service web -p '{"spec": {"ports": [{"port": 8080, "nodePort": {{ port }} }]}}'
