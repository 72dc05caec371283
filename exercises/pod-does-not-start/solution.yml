- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create configmap settings --from-literal port=8080 --dry-run=client -o yaml |
            kubectl -n {{ namespace }} apply -f -
        kubectl -n {{ namespace }} rollout restart deployment web
