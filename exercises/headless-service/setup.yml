- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment db --image {{ image }} --replicas {{ replicas }} -- \
            sh -c 'echo db > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment client --image {{ image }} -- \
            sh -c 'echo client > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
