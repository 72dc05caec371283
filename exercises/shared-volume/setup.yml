- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: app}
        spec:
          replicas: 1
          selector: {matchLabels: {app: app}}
          template:
            metadata: {labels: {app: app}}
            spec:
              terminationGracePeriodSeconds: 1
              containers:
                - name: app
                  image: {{ image }}
                  command: [sh, -c, 'mkdir -p /logs; while sleep 1; do echo "heartbeat of \$HOSTNAME" >> /logs/{{ file }}; done']
        END
        kubectl -n {{ namespace }} wait deployment --all --for condition=Available --timeout 3m
