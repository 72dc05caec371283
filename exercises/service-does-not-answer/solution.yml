- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} set selector service web app=web
        kubectl -n {{ namespace }} patch service web -p '{"spec": {"ports": [{"port": 80, "targetPort": 8080}]}}'
