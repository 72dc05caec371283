- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment inventory --image {{ image }} --replicas 2 -- \
            sh -c 'echo inventory > /tmp/index.html; exec httpd -f -p 8080 -h /tmp'
        kubectl -n {{ namespace }} create deployment client --image {{ image }} -- \
            sh -c 'echo client > /tmp/index.html; exec httpd -f -p 8080 -h /tmp'
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
