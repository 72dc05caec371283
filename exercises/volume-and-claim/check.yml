- hosts: "{{ control_plane }}"
  tasks:
    - name: The volume has that size and folder
      check:
        run: |
          kubectl get pv exercise-pages -o jsonpath='{.spec.capacity.storage} {.spec.hostPath.path}{.spec.local.path}'
        matches: "{{ size }} /opt/exercise-pages/?"
        expected: "{{ size }} /opt/exercise-pages"
    - name: The claim is bound to it
      check:
        run: |
          kubectl -n {{ namespace }} get pvc pages -o jsonpath='{.status.phase} {.spec.volumeName}'
        expect: "Bound exercise-pages"
    - name: The pod is ready
      check:
        run: |
          kubectl -n {{ namespace }} get deployment web -o jsonpath='{.status.readyReplicas}'
        expect: "1"
