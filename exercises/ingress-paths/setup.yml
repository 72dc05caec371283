- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment front --image {{ image }} -- \
            sh -c 'mkdir /tmp/cart; echo front | tee /tmp/index.html > /tmp/cart/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment cart --image {{ image }} -- \
            sh -c 'mkdir /tmp/cart; echo cart | tee /tmp/index.html > /tmp/cart/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment front --port 80 --target-port 8080
        kubectl -n {{ namespace }} expose deployment cart --port 80 --target-port 8080
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
