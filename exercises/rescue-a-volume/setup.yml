- hosts: "{{ worker }}"
  tasks:
    - shell: |
        mkdir -p /opt/exercise-notes
        echo {{ note }} > /opt/exercise-notes/index.html

- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl apply -f - <<END
        apiVersion: v1
        kind: PersistentVolume
        metadata: {name: exercise-notes}
        spec:
          storageClassName: archive
          persistentVolumeReclaimPolicy: Retain
          accessModes: [ReadWriteOnce]
          capacity: {storage: 20Mi}
          hostPath: {path: /opt/exercise-notes}
          nodeAffinity:
            required:
              nodeSelectorTerms:
                - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: ["{{ worker_node }}"]}]
          claimRef: {namespace: "{{ namespace }}", name: notes, uid: $(cat /proc/sys/kernel/random/uuid)}
        END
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
              volumes: [{name: data, persistentVolumeClaim: {claimName: notes}}]
              containers:
                - name: web
                  image: {{ image }}
                  command: [httpd, -f, -p, "8080", -h, /data]
                  volumeMounts: [{name: data, mountPath: /data}]
        END
        kubectl -n {{ namespace }} expose deployment web --port 80 --target-port 8080
