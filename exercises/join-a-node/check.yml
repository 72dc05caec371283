- hosts: "{{ control_plane }}"
  tasks:
    - name: The node is Ready
      check:
        run: |
          kubectl get node {{ worker_node }} -o jsonpath='{.status.conditions[?(@.type=="Ready")].status}'
        expect: "True"
        weight: 2
    - name: It has its old Node object
      check:
        run: |
          now=$(kubectl get node {{ worker_node }} -o jsonpath='{.metadata.uid}')
          if [ "$now" = "$(cat {{ stash }}/node)" ]; then echo the old one; else echo a new one; fi
        expect: "the old one"
        weight: 0
