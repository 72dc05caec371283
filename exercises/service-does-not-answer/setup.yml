- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create deployment web --image {{ image }} --replicas 2 --port 8080 -- \
            sh -c 'echo web > /tmp/index.html; trap exit TERM; httpd -f -p 8080 -h /tmp & wait'
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: v1
        kind: Service
        metadata: {name: web}
        spec:
          selector:
            {{ fault.label }}: {{ fault.value }}
          ports:
            - port: 80
              targetPort: {{ fault.port }}
        END
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
