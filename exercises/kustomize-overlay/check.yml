- hosts: "{{ control_plane }}"
  tasks:
    - name: The overlay gives that name, namespace and number
      check:
        run: |
          objects=$(kubectl kustomize /opt/exercise-kustomize/overlay 2> /dev/null) || { echo no overlay that builds; exit; }
          echo "$objects" | kubectl create --dry-run=client -f - 2> /dev/null \
              -o jsonpath='{.kind} {.metadata.name} {.metadata.namespace} {.spec.replicas}{"\n"}' | sed -n 's/^Deployment //p'
        expect: "{{ prefix }}web {{ namespace }} {{ replicas }}"
        weight: 2
    - name: That many pods are ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment {{ prefix }}web -o jsonpath='{.status.readyReplicas}'
        expect: "{{ replicas }}"
    - name: The base is as it was
      check:
        run: |
          if cat /opt/exercise-kustomize/base/* | cmp -s - {{ stash }}/base; then echo as it was; else echo changed; fi
        expect: "as it was"
        weight: 0
