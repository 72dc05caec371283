- hosts: "{{ control_plane }}"
  tasks:
    - name: The account exists
      check:
        run: |
          kubectl -n {{ namespace }} get serviceaccount deployer -o name
        expect: "serviceaccount/deployer"
    - name: It may create, list and update them
      check:
        run: |
          for verb in create list update; do
              kubectl -n {{ namespace }} auth can-i $verb {{ resource }} --as system:serviceaccount:{{ namespace }}:deployer || true
          done
        expect: "yes yes yes"
        weight: 3
    - name: It may not do the other things
      check:
        run: |
          for what in "delete {{ resource }}" "deletecollection {{ resource }}" "get secrets" "list secrets" "watch secrets" \
              "list {{ resource }} -n kube-system"; do
              ! kubectl -n {{ namespace }} auth can-i --quiet $what --as system:serviceaccount:{{ namespace }}:deployer || echo "it may $what"
          done
        expect: ""
        expected: "none of them"
        weight: 0
