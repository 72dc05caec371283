- hosts: "{{ control_plane }}"
  tasks:
    - name: The ConfigMap from before is back
      check:
        run: |
          uid=$(kubectl -n {{ namespace }} get configmap ledger -o jsonpath='{.metadata.uid}' --request-timeout 5s)
          if [ "$uid" = "$(cat {{ stash }}/uid)" ]; then echo the one from before; else echo a new one; fi
        expect: "the one from before"
