- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: v1
        kind: PersistentVolume
        metadata: {name: exercise-pages}
        spec:
          storageClassName: ""
          accessModes: [ReadWriteOnce]
          capacity: {storage: "{{ size }}"}
          hostPath: {path: /opt/exercise-pages}
        ---
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: pages}
        spec:
          storageClassName: ""
          volumeName: exercise-pages
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "1Mi"}}
        END
