- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl patch pv exercise-notes -p '{"spec": {"claimRef": null}}'
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: v1
        kind: PersistentVolumeClaim
        metadata: {name: notes}
        spec:
          storageClassName: archive
          accessModes: [ReadWriteOnce]
          resources: {requests: {storage: "20Mi"}}
        END
