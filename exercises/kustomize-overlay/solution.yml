- hosts: "{{ control_plane }}"
  tasks:
    - shell: |
        cat > /opt/exercise-kustomize/overlay/kustomization.yaml <<END
        resources: [../base]
        namespace: {{ namespace }}
        namePrefix: {{ prefix }}
        replicas:
          - name: web
            count: {{ replicas }}
        END
        kubectl apply -k /opt/exercise-kustomize/overlay
