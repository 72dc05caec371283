- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        kubectl apply -f - <<END
        apiVersion: apiextensions.k8s.io/v1
        kind: CustomResourceDefinition
        metadata: {name: backupplans.exercise.example.com}
        spec:
          group: exercise.example.com
          scope: Namespaced
          names: {kind: BackupPlan, plural: backupplans}
          versions:
            - name: v1alpha2
              served: true
              storage: true
              schema:
                openAPIV3Schema:
                  type: object
                  properties:
                    spec:
                      type: object
                      properties:
                        cadence: {type: string, enum: [Hourly, Daily, Weekly], description: "Hourly, Daily or Weekly."}
                        retain: {type: integer, description: How many copies are kept.}
        END
        until kubectl get backupplans.exercise.example.com; do sleep 0.5; done
