- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl -n {{ namespace }} apply -f - <<END
        apiVersion: exercise.example.com/v1alpha2
        kind: BackupPlan
        metadata: {name: nightly}
        spec:
          cadence: Daily
          retain: {{ copies }}
        END
