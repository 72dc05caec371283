- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment job --image {{ image }} -- \
            sh -c 'echo job > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment queue --image {{ image }} -- \
            sh -c 'echo queue > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment payroll --image {{ image }} -- \
            sh -c 'echo payroll > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment queue --port 80 --target-port 8080
        kubectl -n {{ namespace }} expose deployment payroll --port 80 --target-port 8080
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
        until kubectl -n {{ namespace }} exec deployment/job -- timeout 2 wget -qO- http://queue; do sleep 0.5; done
        until kubectl -n {{ namespace }} exec deployment/job -- timeout 2 wget -qO- http://payroll; do sleep 0.5; done
