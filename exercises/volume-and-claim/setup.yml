- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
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
              volumes: [{name: data, persistentVolumeClaim: {claimName: pages}}]
              containers:
                - name: web
                  image: {{ image }}
                  command: [httpd, -f, -p, "8080", -h, /data]
                  volumeMounts: [{name: data, mountPath: /data}]
        END
