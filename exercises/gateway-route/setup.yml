- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment stable --image {{ image }} -- \
            sh -c 'echo stable > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment next --image {{ image }} -- \
            sh -c 'echo next > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment stable --port 80 --target-port 8080
        kubectl -n {{ namespace }} expose deployment next --port 80 --target-port 8080
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
