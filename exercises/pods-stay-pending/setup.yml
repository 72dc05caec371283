- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec:
          replicas: 2
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}}
            spec:
              terminationGracePeriodSeconds: 1
              schedulerName: {{ fault.scheduler }}
              nodeSelector:
                kubernetes.io/os: {{ fault.system }}
              containers:
                - name: web
                  image: {{ image }}
                  command: [httpd, -f, -p, "8080"]
                  resources: {requests: {cpu: "{{ fault.cpu }}"}}
        END
