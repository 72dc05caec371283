- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} create configmap {{ fault.map }} --from-literal {{ fault.key }}={{ fault.value }}
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 1
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: web
                  image: {{ image }}
                  command: [httpd, -f, -p, \$(PORT)]
                  env: [{name: PORT, valueFrom: {configMapKeyRef: {name: settings, key: port}}}]
                  readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 2}
        END
