- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} -- \
            sh -c 'echo web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
