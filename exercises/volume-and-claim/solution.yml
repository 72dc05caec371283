- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: v1
        kind: PersistentVolume
        metadata: {name: exercise-pages}
        spec:
          storageClassName: manual
          accessModes: [ReadWriteOnce]
          capacity: {storage: "{{ size }}"}
          hostPath: {path: /opt/exercise-pages}
        ---
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: pages}
        spec:
          storageClassName: manual
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "{{ size }}"}}
        END
