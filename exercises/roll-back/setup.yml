- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} --replicas 2 -- \
            sh -c 'echo "release ${RELEASE:-0}" > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} expose deployment web --port 80 --target-port 8080
        for number in 1 2 3; do
            kubectl -n {{ namespace }} set env deployment web RELEASE=$number
            kubectl -n {{ namespace }} rollout status deployment web --timeout 3m
        done
        kubectl -n {{ namespace }} set image deployment web '*={{ image }}-next'
        until kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.unavailableReplicas}' | grep -q .; do sleep 0.5; done
