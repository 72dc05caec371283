- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment inventory --image {{ image }} --replicas 2 -- \
            sh -c 'echo inventory > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} create deployment client --image {{ image }} -- \
            sh -c 'echo client > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
        kubectl -n {{ namespace }} get deployments client inventory -o jsonpath='{..template.spec} {..template.metadata.labels}' > {{ stash }}/before
