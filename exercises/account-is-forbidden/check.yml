- hosts: "{{ control_plane }}"
  tasks:
    - name: It may list the pods
      check:
        run: |
          kubectl -n {{ namespace }} auth can-i list pods --as system:serviceaccount:{{ namespace }}:watcher || true
        expect: "yes"
    - name: It may not do the other things
      check:
        run: |
          for what in "delete pods" "deletecollection pods" "get secrets" "list secrets" "watch secrets" \
              "list pods -n kube-system"; do
              ! kubectl -n {{ namespace }} auth can-i --quiet $what --as system:serviceaccount:{{ namespace }}:watcher || echo "it may $what"
          done
        expect: ""
        expected: "none of them"
        weight: 0
