- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} -- \
            sh -c 'echo web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment client --image {{ image }} -- \
            sh -c 'echo client > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment web --port 80 --target-port 8080
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
        kubectl -n kube-system get service kube-dns -o jsonpath='{.spec}' > {{ stash }}/service
        kubectl -n kube-system get deployment coredns -o jsonpath='{.spec.replicas}' > {{ stash }}/replicas
    - shell: |
        kubectl -n kube-system set selector service kube-dns k8s-app=coredns
      when: fault == 'selector'
    - shell: |
        kubectl -n kube-system scale deployment coredns --replicas 0
      when: fault == 'replicas'
    - shell: |
        kubectl -n kube-system patch service kube-dns --type json \
            -p '[{"op": "replace", "path": "/spec/ports/0/targetPort", "value": 5353}]'
      when: fault == 'port'
    - shell: |
        while kubectl -n {{ namespace }} exec deployment/client -- timeout 2 wget -qO- http://web; do sleep 0.5; done
