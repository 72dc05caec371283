- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment db --image {{ image }} -- \
            sh -c 'echo db > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment {{ caller }} --image {{ image }} -- \
            sh -c 'echo caller > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment guest --image {{ image }} -- \
            sh -c 'echo guest > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment db --port 80 --target-port 8080
        kubectl -n {{ namespace }} expose deployment {{ caller }} --port 80 --target-port 8080
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
        until kubectl -n {{ namespace }} exec deployment/guest -- timeout 2 wget -qO- http://db; do sleep 0.5; done
        until kubectl -n {{ namespace }} exec deployment/guest -- timeout 2 wget -qO- http://{{ caller }}; do sleep 0.5; done
